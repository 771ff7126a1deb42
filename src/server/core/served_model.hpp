#pragma once

#include <memory>

#include "godwit/engine.hpp"
#include "server/core/settings.hpp"
#include "server/core/state_table.hpp"

namespace godwit::server {

class ModelOrigin;

/// A model in service. Any thread may call it.
class ServedModel {
 public:
  ServedModel(ModelSettings settings, std::shared_ptr<const ModelOrigin> origin, const Model& model,
              std::shared_ptr<StateTable> states, const EngineOptions& engine);

  [[nodiscard]] const ModelSettings& settings() const { return settings_; }
  /// Null for a model that was made in memory.
  [[nodiscard]] const std::shared_ptr<const ModelOrigin>& origin() const { return origin_; }
  [[nodiscard]] const Model& model() const { return engine_.model(); }
  [[nodiscard]] const std::shared_ptr<StateTable>& states() const { return states_; }
  [[nodiscard]] EngineStats stats() const { return engine_.stats(); }

  /// As Engine::submit(), with the default state and the ids of states().
  Generation submit(Request request);

 private:
  ModelSettings settings_;
  std::shared_ptr<const ModelOrigin> origin_;
  std::shared_ptr<StateTable> states_;
  Engine engine_;
};

}  // namespace godwit::server
