#pragma once

#include <map>
#include <string>
#include <vector>

#include "godwit/chat.hpp"
#include "server/core/json.hpp"

namespace godwit::server {

struct ChatHistory {
  std::vector<Message> messages;
  std::vector<std::string> open_calls;  ///< The ids of the latest calls, if none has a result yet.
};

/// Collects a conversation, and puts the results of tools in the order of their calls: a prompt has
/// no ids, so only its place tells the model which call a result answers.
///
/// A result answers one of the calls that the assistant last made in a row. Those get one result
/// each, or none at all.
class ChatHistoryBuilder {
 public:
  /// Refusals of missing results name `list`, the field that the messages come from.
  ChatHistoryBuilder(ChatHistory earlier, Field list);

  /// Anything but a result. A call that has no id has an empty one.
  void add(Message message, const std::vector<std::string>& call_ids = {});
  /// Without an id, it answers the first call that no other result names.
  void add_result(std::string text, const Field& id);
  [[nodiscard]] ChatHistory finish();

 private:
  struct Result {
    std::size_t place;  ///< Among the messages.
    std::size_t call;   ///< Its index in `open_calls`, or kUnnamed.
  };

  void order_results();

  ChatHistory history_;
  Field list_;
  std::multimap<std::string, std::size_t> unanswered_;  ///< From ids to indexes in `open_calls`.
  std::vector<Result> results_;
  bool in_calls_ = false;  ///< Only the assistant has spoken since the last call.
};

}  // namespace godwit::server
