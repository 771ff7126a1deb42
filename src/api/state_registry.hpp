#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "godwit/request.hpp"

namespace godwit {

struct NamedState {
  std::string id;
  std::string name;
  ModelState state;
};

/// The initial states of one model, by id. Engines that serve the model one after another can share
/// it. Pinned states are everyone's, and each other state is its tenant's alone. Thread-safe.
class StateRegistry {
 public:
  /// Each tenant may have `most_evictable` states. `advice` ends the error message for an unknown
  /// id.
  explicit StateRegistry(std::size_t most_evictable = 0,
                         std::string advice = "Add it first, or name none.")
      : most_evictable_(most_evictable), advice_(std::move(advice)) {}

  /// Adds a state that is never evicted, replacing any with the same id.
  void pin(NamedState state);
  /// Adds a state, and evicts the tenant's least recently used if it has too many. Returns false,
  /// and adds nothing, if the id is that of a pinned state.
  [[nodiscard]] bool add_evictable(NamedState state, const std::string& tenant = {});
  /// Removes a pinned state. Returns whether the id was known.
  bool remove(const std::string& id);
  /// Sets the state for requests that name none.
  void set_default(StateChoice choice);

  [[nodiscard]] bool has(const std::string& id, const std::string& tenant) const;
  /// Nothing means the model's own initial state. Throws NotFound for an unknown id.
  std::optional<ModelState> resolve(const StateChoice& choice, const std::string& tenant = {});
  /// In the order they were added.
  [[nodiscard]] std::vector<NamedState> pinned() const;

 private:
  struct Entry {
    NamedState named;
    std::uint64_t time = 0;  ///< On `clock_`: when it was pinned, or else last used.
  };
  using Entries = std::map<std::string, Entry>;

  std::size_t most_evictable_;
  std::string advice_;
  mutable std::mutex mutex_;
  Entries pinned_;
  std::map<std::string, Entries> evictable_;  ///< By tenant.
  std::uint64_t clock_ = 0;
  StateChoice default_;
};

}  // namespace godwit
