#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "godwit/model_state.hpp"
#include "server/core/chat_history.hpp"

namespace godwit::server {

class ResponseArchive;

struct StoredResponse {
  std::string body;
  ChatHistory history;  ///< The conversation including this reply, without `instructions`.
  std::optional<ModelState> state;
  std::weak_ptr<const void> identity;  ///< Identifies the loaded model that made the state.
};

/// The responses that previous_response_id can name. Each is its tenant's alone. Thread-safe.
///
/// Half of the budget is for states and half for text. When either is full, the tenant that has the
/// most of it loses its least recently used. A response whose state was evicted still works: its
/// text is prefilled again.
class ResponseStore {
 public:
  /// An `archive` decides which responses exist, and memory then only adds their states.
  explicit ResponseStore(std::uint64_t most_bytes, const ResponseArchive* archive = nullptr)
      : half_(most_bytes / 2), archive_(archive) {}

  /// Whether its calls wait for a disk.
  [[nodiscard]] bool blocks() const { return archive_ != nullptr; }

  /// `id` must not be in the store.
  void add(const std::string& tenant, const std::string& id, StoredResponse response);
  std::optional<StoredResponse> find(const std::string& tenant, const std::string& id);
  /// The response's own message, without the conversation before it.
  std::optional<Message> find_reply(const std::string& tenant, const std::string& id);
  /// Returns whether the id was known.
  bool remove(const std::string& tenant, const std::string& id);

 private:
  /// Ids, the least recently used first.
  using Order = std::list<std::string>;

  struct Entry {
    StoredResponse response;
    Order::iterator text_place, state_place;  ///< `state_place` is valid only with a state.
  };

  /// One tenant's responses.
  struct Shelf {
    std::unordered_map<std::string, Entry> entries;
    Order texts, states;
    std::uint64_t text_bytes = 0, state_bytes = 0;

    void drop_state(Entry& entry);
    void drop(Entry& entry);
  };

  /// The shelf with the most of these bytes, or null while all together are within the budget.
  Shelf* over_budget(std::uint64_t Shelf::* bytes);

  std::uint64_t half_;
  const ResponseArchive* archive_;
  std::mutex mutex_;
  std::map<std::string, Shelf> shelves_;
};

}  // namespace godwit::server
