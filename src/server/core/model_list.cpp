#include "server/core/model_list.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/quote.hpp"
#include "server/core/uuid.hpp"

namespace godwit::server {

std::vector<std::string> configured_states(const OfferedModel& model, const ModelRegistry& models) {
  std::vector<std::string> ids;
  if (const std::shared_ptr<StateRegistry> states = models.states_of(model.id)) {
    for (const NamedState& state : states->pinned()) {
      if (state.name != kInternalStateName) ids.push_back(state.id);
    }
    return ids;
  }
  for (const StateFile& file : model.settings.states) {
    if (!file.id.empty()) ids.push_back(canonical_id(file.id));
  }
  return ids;
}

std::vector<ListedModel> list_models(const http::Request& request, Services& services) {
  ModelRegistry& models = services.models;
  models.catalog().refresh();
  if (!models.catalog().has_several()) models.check_ready();
  std::vector<ListedModel> listed;
  for (const Offer& model : models.catalog().list())
    listed.push_back({model, {}, models.peek(model->id) != nullptr});

  std::vector<StateRecord> stored;
  try {
    stored = services.states.list(services.tenant(request));
  } catch (const http::Refusal&) {  // NOLINT(bugprone-empty-catch)
    // The models serve all the same. /v1/states gives the cause.
  }
  for (const ListedModel& parent : std::vector(listed)) {
    const std::vector<std::string> configured = configured_states(*parent.model, models);
    for (const std::string& id : configured) listed.push_back({parent.model, id, parent.loaded});
    for (const StateRecord& record : stored) {
      if (record.key.model == parent.model->id &&
          std::ranges::count(configured, record.key.id) == 0)
        listed.push_back({parent.model, record.key.id, parent.loaded});
    }
  }
  return listed;
}

ListedModel find_listed(const http::Request& request, Services& services, std::string_view name) {
  const auto [model, spelt, stands_in] = services.models.resolve(name);
  std::string state = canonical_id(spelt);
  const bool is_known = state.empty() ||
                        std::ranges::count(configured_states(*model, services.models), state) > 0 ||
                        services.states.find({services.tenant(request), state, model->id});
  if (!is_known && stands_in) {
    state.clear();
  } else if (!is_known) {
    throw http::Refusal(
        404, fmt::format("the model {} has no state {}.", quote(model->id), quote(state)), "model",
        "model_not_found");
  }
  return {model, state, services.models.peek(model->id) != nullptr};
}

}  // namespace godwit::server
