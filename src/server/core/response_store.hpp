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
  ChatHistory history;  ///< The conversation including this reply, without `instructions`.
  std::optional<ModelState> state;
  std::weak_ptr<const void> identity;  ///< Identifies the loaded model that made the state.
};

/// The responses that previous_response_id can name. Thread-safe.
///
/// Half of the budget is for states and half for text, each evicted least recently used first. A
/// response whose state was evicted still works: its text is prefilled again.
///
/// Half of the budget is for states and half for text, and in each the one used longest ago goes
/// first. A response that has lost its state still works, by having its text read again.
class ResponseStore {
 public:
  explicit ResponseStore(std::uint64_t most_bytes) : half_(most_bytes / 2) {}

  /// `id` must not be in the store.
  void add(const std::string& id, StoredResponse response);
  std::optional<StoredResponse> find(const std::string& id);
  /// Returns whether the id was known.
  bool remove(const std::string& id);

 private:
  /// Ids, the least recently used first.
  using Order = std::list<std::string>;

  struct Entry {
    StoredResponse response;
    Order::iterator text_place, state_place;  ///< `state_place` is valid only with a state.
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
