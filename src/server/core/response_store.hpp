#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "godwit/model_state.hpp"
#include "server/core/chat_history.hpp"

namespace godwit::server {

struct StoredResponse {
  std::string body;
  ChatHistory history;  ///< The conversation with this reply, but no instructions.
  std::optional<ModelState> state;
  std::weak_ptr<const void> identity;  ///< Of the model that left the state.
};

/// What previous_response_id refers to. Any thread may call it.
///
/// Half of the budget is for states and half for text, and in each the one used longest ago goes
/// first. A response that has lost its state still works, by having its text read again.
class ResponseStore {
 public:
  explicit ResponseStore(std::uint64_t most_bytes) : half_(most_bytes / 2) {}

  /// `id` is new.
  void add(const std::string& id, StoredResponse response);
  std::optional<StoredResponse> find(const std::string& id);
  /// Returns whether there was one.
  bool remove(const std::string& id);

 private:
  /// Ids, the one used longest ago first.
  using Order = std::list<std::string>;

  struct Entry {
    StoredResponse response;
    Order::iterator text_place, state_place;  ///< The second is valid while it has a state.
  };

  void drop_state(Entry& entry);
  void drop(Entry& entry);

  std::uint64_t half_;
  std::mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
  Order texts_, states_;
  std::uint64_t text_bytes_ = 0, state_bytes_ = 0;
};

}  // namespace godwit::server
