#pragma once

#include <cstddef>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "godwit/model_state.hpp"

namespace godwit::server {

struct NamedState {
  std::string id;
  std::string name;
  ModelState state;
};

/// One model's initial states, by id. A UUID matches in any of its spellings.
/// Any thread may call it.
class StateTable {
 public:
  explicit StateTable(std::size_t most_registered) : most_registered_(most_registered) {}

  /// The operator's states: these stay, and replace any with the same id. An empty id draws a UUID.
  void configure(NamedState state, bool is_default);
  /// A client's state. Beyond the bound, it pushes out the one that was used longest ago. Returns
  /// false, and keeps nothing, if the id is a configured state's.
  [[nodiscard]] bool register_state(NamedState state);

  /// An empty id, or the nil UUID, gives the default state if there is one. Throws NotFound.
  std::optional<ModelState> find(const std::string& id);
  [[nodiscard]] std::vector<NamedState> configured() const;

 private:
  std::size_t most_registered_;
  mutable std::mutex mutex_;
  std::vector<NamedState> configured_;
  std::list<NamedState> registered_;  ///< The latest used first.
  std::string default_id_;
};

}  // namespace godwit::server
