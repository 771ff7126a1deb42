#include "server/core/state_table.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "server/core/uuid.hpp"

namespace godwit::server {
namespace {

bool means_default(const std::string& id) { return id.empty() || id == kNilUuid; }

}  // namespace

void StateTable::configure(NamedState state, bool is_default) {
  state.id = canonical_id(state.id);
  if (means_default(state.id)) state.id = random_uuid();
  const auto same = [&](const NamedState& other) { return other.id == state.id; };
  const std::lock_guard lock(mutex_);
  std::erase_if(configured_, same);
  std::erase_if(registered_, same);
  if (is_default) default_id_ = state.id;
  configured_.push_back(std::move(state));
}

bool StateTable::register_state(NamedState state) {
  state.id = canonical_id(state.id);
  if (means_default(state.id)) return true;
  const auto same = [&](const NamedState& other) { return other.id == state.id; };
  const std::lock_guard lock(mutex_);
  if (std::ranges::any_of(configured_, same)) return false;
  std::erase_if(registered_, same);
  registered_.push_front(std::move(state));
  if (registered_.size() > most_registered_) registered_.pop_back();
  return true;
}

std::optional<ModelState> StateTable::find(const std::string& id) {
  std::string key = canonical_id(id);
  const std::lock_guard lock(mutex_);
  if (means_default(key)) key = default_id_;
  if (key.empty()) return std::nullopt;
  if (const auto found = std::ranges::find(configured_, key, &NamedState::id);
      found != configured_.end()) {
    return found->state;
  }
  const auto found = std::ranges::find(registered_, key, &NamedState::id);
  if (found == registered_.end()) {
    fail(ErrorCode::NotFound,
         "there is no state with the id {}. Name one that /api/models/info lists, or send the "
         "state again: the server keeps the {} latest, until the model changes.",
         quote(id), most_registered_);
  }
  registered_.splice(registered_.begin(), registered_, found);
  return found->state;
}

std::vector<NamedState> StateTable::configured() const {
  const std::lock_guard lock(mutex_);
  return configured_;
}

}  // namespace godwit::server
