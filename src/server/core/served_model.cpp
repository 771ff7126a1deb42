#include "server/core/served_model.hpp"

#include <utility>

#include "server/core/uuid.hpp"

namespace godwit::server {

StateChoice state_by_id(std::string_view id) {
  std::string key = canonical_id(id);
  if (key.empty() || key == kNilUuid) return {};
  return key;
}

void configure_state(StateRegistry& states, NamedState state, bool is_default) {
  const StateChoice given = state_by_id(state.id);
  const std::string id =
      std::holds_alternative<std::string>(given) ? std::get<std::string>(given) : random_uuid();
  state.id = id;
  states.pin(std::move(state));
  if (is_default) states.set_default(id);
}

}  // namespace godwit::server
