#pragma once

#include <memory>

#include "api/state_registry.hpp"
#include "godwit/engine.hpp"
#include "server/core/settings.hpp"

namespace godwit::server {

class ModelOrigin;

/// A loaded model with its engine and its named states. Thread-safe.
class ServedModel {
 public:
  ServedModel(ModelSettings settings, std::shared_ptr<const ModelOrigin> origin, const Model& model,
              std::shared_ptr<StateRegistry> states, const EngineOptions& engine);

  [[nodiscard]] const ModelSettings& settings() const { return settings_; }
  /// Null for a model that was made in memory.
  [[nodiscard]] const std::shared_ptr<const ModelOrigin>& origin() const { return origin_; }
  [[nodiscard]] const Model& model() const { return engine_.model(); }
  [[nodiscard]] const std::shared_ptr<StateRegistry>& states() const { return states_; }
  [[nodiscard]] EngineStats stats() const { return engine_.stats(); }

  Generation submit(const Request& request) { return engine_.submit(request); }

 private:
  ModelSettings settings_;
  std::shared_ptr<const ModelOrigin> origin_;
  std::shared_ptr<StateRegistry> states_;
  Engine engine_;
};

/// The state that a client means by an id. A UUID matches in any of its spellings, and the nil UUID
/// or an empty id means the default state.
StateChoice state_by_id(std::string_view id);

/// Adds one of the operator's states, which clients can neither replace nor evict. A state without
/// an id gets a random UUID.
void configure_state(StateRegistry& states, NamedState state, bool is_default);

}  // namespace godwit::server
