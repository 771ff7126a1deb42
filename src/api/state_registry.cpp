#include "api/state_registry.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/quote.hpp"

namespace godwit {

void StateRegistry::pin(NamedState state) {
  const std::string id = state.id;
  const std::lock_guard lock(mutex_);
  entries_.insert_or_assign(id, Entry{std::move(state), true, ++clock_});
}

bool StateRegistry::add_evictable(NamedState state) {
  const std::string id = state.id;
  const std::lock_guard lock(mutex_);
  if (entries_.contains(id) && entries_.at(id).pinned) return false;
  entries_.insert_or_assign(id, Entry{std::move(state), false, ++clock_});
  const auto is_evictable = [](const auto& entry) { return !entry.second.pinned; };
  if (std::cmp_greater(std::ranges::count_if(entries_, is_evictable), most_evictable_)) {
    entries_.erase(std::ranges::min_element(entries_, {}, [](const auto& entry) {
      return std::pair(entry.second.pinned, entry.second.time);
    }));
  }
  return true;
}

bool StateRegistry::remove(const std::string& id) {
  const std::lock_guard lock(mutex_);
  return entries_.erase(id) > 0;
}

void StateRegistry::set_default(StateChoice choice) {
  const std::lock_guard lock(mutex_);
  default_ = std::move(choice);
}

std::optional<ModelState> StateRegistry::resolve(const StateChoice& choice) {
  const std::lock_guard lock(mutex_);
  const StateChoice& chosen = std::holds_alternative<std::monostate>(choice) ? default_ : choice;
  if (const auto* state = std::get_if<ModelState>(&chosen)) return *state;
  const auto* id = std::get_if<std::string>(&chosen);
  if (id == nullptr) return std::nullopt;
  const auto found = entries_.find(*id);
  if (found == entries_.end())
    fail(ErrorCode::NotFound, "there is no state with the id {}. {}", quote(*id), advice_);
  if (!found->second.pinned) found->second.time = ++clock_;
  return found->second.named.state;
}

std::vector<NamedState> StateRegistry::pinned() const {
  const std::lock_guard lock(mutex_);
  std::vector<NamedState> states;
  for (const auto& [id, entry] : entries_) {
    if (entry.pinned) states.push_back(entry.named);
  }
  std::ranges::sort(states, {},
                    [&](const NamedState& state) { return entries_.at(state.id).time; });
  return states;
}

}  // namespace godwit
