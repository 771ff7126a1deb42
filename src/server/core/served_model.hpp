#pragma once

#include <memory>

#include "api/state_registry.hpp"
#include "godwit/engine.hpp"
#include "server/core/settings.hpp"

namespace godwit::server {

class ModelOrigin;

/// A model as it was loaded. It outlives an engine that is replaced by a resized one.
struct ModelBundle {
  Model model;
  ModelSettings settings;
  std::shared_ptr<const ModelOrigin> origin;  ///< Null for a model that was made in memory.
  std::shared_ptr<StateRegistry> states = std::make_shared<StateRegistry>();
};

/// A model with the engine that runs it. Thread-safe.
class ServedModel {
 public:
  ServedModel(ModelBundle bundle, const EngineOptions& engine)
      : bundle_(std::move(bundle)), engine_(bundle_.model, engine, bundle_.states) {}

  [[nodiscard]] const ModelBundle& bundle() const { return bundle_; }
  [[nodiscard]] const ModelSettings& settings() const { return bundle_.settings; }
  [[nodiscard]] const Model& model() const { return bundle_.model; }
  [[nodiscard]] const std::shared_ptr<StateRegistry>& states() const { return bundle_.states; }
  [[nodiscard]] EngineStats stats() const { return engine_.stats(); }

  Generation submit(const Request& request) { return engine_.submit(request); }
  void submit_each(const Request& request, std::span<const Prompt> prompts,
                   const std::function<void(Generation)>& take) {
    engine_.submit_each(request, prompts, take);
  }

 private:
  ModelBundle bundle_;
  Engine engine_;
};

/// The state that a client means by an id. A UUID matches in any of its spellings, and the nil UUID
/// or an empty id means the default state.
StateChoice state_by_id(std::string_view id);

/// Adds one of the operator's states, which clients can neither replace nor evict. A state without
/// an id gets a random UUID.
void configure_state(StateRegistry& states, NamedState state, bool is_default);

}  // namespace godwit::server
