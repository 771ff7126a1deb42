#pragma once

#include <map>
#include <string>
#include <vector>

#include "godwit/chat.hpp"
#include "server/core/json.hpp"

namespace godwit::server {

struct ChatHistory {
  std::vector<Message> messages;
  std::vector<std::string>
      open_calls;  ///< The ids of the latest tool calls, until they get results.
};

/// Builds a conversation, and sorts tool results into the order of their calls. A prompt has no
/// call ids, so only its position tells the model which call a result answers.
///
/// A result must answer one of the assistant's latest consecutive calls. Either each of those calls
/// gets one result, or none does.
class ChatHistoryBuilder {
 public:
  /// `list` is the field with the messages; the error for a missing result names it.
  ChatHistoryBuilder(ChatHistory earlier, Field list);

  /// Adds a message that is not a tool result. A call without an id has an empty string.
  void add(Message message, const std::vector<std::string>& call_ids = {});
  /// A result without an id answers the first call that no other result names.
  void add_result(std::string text, const Field& id);
  [[nodiscard]] ChatHistory finish();

 private:
  struct Result {
    std::size_t place;  ///< Its index among the messages.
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
