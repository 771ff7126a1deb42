#include "api/state_registry.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/quote.hpp"

namespace godwit {

void StateRegistry::pin(NamedState state) {
  const std::string id = state.id;
  const std::lock_guard lock(mutex_);
  pinned_.insert_or_assign(id, Entry{std::move(state), ++clock_});
  for (auto& [tenant, own] : evictable_) own.erase(id);
}

bool StateRegistry::add_evictable(NamedState state, const std::string& tenant) {
  const std::string id = state.id;
  const std::lock_guard lock(mutex_);
  if (pinned_.contains(id)) return false;
  Entries& own = evictable_[tenant];
  own.insert_or_assign(id, Entry{std::move(state), ++clock_});
  if (own.size() > most_evictable_)
    own.erase(
        std::ranges::min_element(own, {}, [](const auto& entry) { return entry.second.time; }));
  return true;
}

bool StateRegistry::remove(const std::string& id) {
  const std::lock_guard lock(mutex_);
  return pinned_.erase(id) > 0;
}

void StateRegistry::set_default(StateChoice choice) {
  const std::lock_guard lock(mutex_);
  default_ = std::move(choice);
}

bool StateRegistry::has(const std::string& id, const std::string& tenant) const {
  const std::lock_guard lock(mutex_);
  const auto own = evictable_.find(tenant);
  return pinned_.contains(id) || (own != evictable_.end() && own->second.contains(id));
}

std::optional<ModelState> StateRegistry::resolve(const StateChoice& choice,
                                                 const std::string& tenant) {
  const std::lock_guard lock(mutex_);
  const StateChoice& chosen = std::holds_alternative<std::monostate>(choice) ? default_ : choice;
  if (const auto* state = std::get_if<ModelState>(&chosen)) return *state;
  const auto* id = std::get_if<std::string>(&chosen);
  if (id == nullptr) return std::nullopt;
  if (const auto found = pinned_.find(*id); found != pinned_.end())
    return found->second.named.state;
  const auto own = evictable_.find(tenant);
  if (own == evictable_.end() || !own->second.contains(*id))
    fail(ErrorCode::NotFound, "there is no state with the id {}. {}", quote(*id), advice_);
  Entry& entry = own->second.at(*id);
  entry.time = ++clock_;
  return entry.named.state;
}

std::vector<NamedState> StateRegistry::pinned() const {
  const std::lock_guard lock(mutex_);
  std::vector<NamedState> states;
  states.reserve(pinned_.size());
  for (const auto& [id, entry] : pinned_) states.push_back(entry.named);
  std::ranges::sort(states, {}, [&](const NamedState& state) { return pinned_.at(state.id).time; });
  return states;
}

}  // namespace godwit
