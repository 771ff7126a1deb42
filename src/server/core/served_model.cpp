#include "server/core/served_model.hpp"

#include <utility>

namespace godwit::server {

ServedModel::ServedModel(ModelSettings settings, std::shared_ptr<const ModelOrigin> origin,
                         const Model& model, std::shared_ptr<StateTable> states,
                         const EngineOptions& engine)
    : settings_(std::move(settings)),
      origin_(std::move(origin)),
      states_(std::move(states)),
      engine_(model, engine) {}

Generation ServedModel::submit(Request request) {
  if (!std::holds_alternative<ModelState>(request.state)) {
    const std::string* id = std::get_if<std::string>(&request.state);
    const std::optional<ModelState> state = states_->find(id ? *id : "");
    request.state = std::monostate();
    if (state) request.state = *state;
  }
  return engine_.submit(request);
}

}  // namespace godwit::server
