#include "server/core/call.hpp"

#include <fmt/core.h>

#include "base/quote.hpp"
#include "server/core/state_store.hpp"

namespace godwit::server {

StateKey CallContext::key_of_state(std::string id) const {
  return {caller.tenant, std::move(id), model().name()};
}

StateChoice CallContext::chosen_state(const StateChoice& choice) const {
  StateChoice in_name = state_by_id(state);
  if (std::holds_alternative<std::monostate>(choice)) return in_name;
  const auto* id = std::get_if<std::string>(&choice);
  const auto* other = std::get_if<std::string>(&in_name);
  if (id == nullptr || other == nullptr || *id == *other) return choice;
  throw http::Refusal(400,
                      fmt::format("model names the state {}, and state names {}. Give only one.",
                                  quote(*other), quote(*id)),
                      "state", "invalid_value");
}

bool CallContext::has_stored_state(const std::string& id) const try {
  return states != nullptr && states->find(key_of_state(id));
} catch (const http::Refusal&) {
  return false;
}

// The caller's own state comes first, so that one which the operator adds later cannot replace it.
std::optional<ModelState> CallContext::resolve_state(const StateChoice& choice) const {
  const StateChoice chosen = chosen_state(choice);
  const auto* id = std::get_if<std::string>(&chosen);
  // Records that cannot be read must not take the other states with them.
  if (id != nullptr && states != nullptr &&
      (!served->states()->has(*id, caller.tenant) || has_stored_state(*id))) {
    if (std::optional<ModelState> stored = states->load(key_of_state(*id), model())) return stored;
  }
  return served->states()->resolve(chosen, caller.tenant);
}

}  // namespace godwit::server
