#pragma once

#include <atomic>
#include <chrono>
#include <memory>

#include "api/state_registry.hpp"
#include "godwit/engine.hpp"
#include "server/core/replica_router.hpp"
#include "server/core/settings.hpp"

namespace godwit::server {

class ModelOrigin;

/// The name of the configured state that stands for the one in a model's own file.
inline constexpr const char* kInternalStateName = "internal";

/// A model as it was loaded. It outlives an engine that is replaced by a resized one.
struct ModelBundle {
  std::vector<Model> replicas;  ///< One for each of its devices.
  ModelSettings settings;
  std::shared_ptr<const ModelOrigin> origin;  ///< Null for a model that was made in memory.
  std::shared_ptr<StateRegistry> states = std::make_shared<StateRegistry>();
};

/// A model with an engine for each of its replicas. Thread-safe.
class ServedModel {
 public:
  ServedModel(ModelBundle bundle, const EngineOptions& engine);

  [[nodiscard]] const ModelBundle& bundle() const { return bundle_; }
  [[nodiscard]] const ModelSettings& settings() const { return bundle_.settings; }
  [[nodiscard]] const Model& model() const { return bundle_.replicas.front(); }
  [[nodiscard]] const std::shared_ptr<StateRegistry>& states() const { return bundle_.states; }
  /// Of all the replicas together.
  [[nodiscard]] EngineStats stats() const;
  /// Of the first replica.
  [[nodiscard]] int max_batch() const { return engines_.front().stats().max_batch; }

  /// Notes that a call begins or ends.
  void touch() { last_used_ = std::chrono::steady_clock::now(); }
  [[nodiscard]] std::chrono::steady_clock::time_point last_used() const { return last_used_; }

  Generation submit(const Request& request);
  /// Each replica gets an equal run of the prompts.
  void submit_each(const Request& request, std::span<const Prompt> prompts,
                   const std::function<void(Generation)>& take);

 private:
  Engine& engine_for(const Request& request, const Prompt& prompt);

  ModelBundle bundle_;
  std::vector<Engine> engines_;
  ReplicaRouter router_;
  std::atomic<std::chrono::steady_clock::time_point> last_used_{std::chrono::steady_clock::now()};
};

/// The state that a client means by an id. A UUID matches in any of its spellings, and the nil UUID
/// or an empty id means the default state.
StateChoice state_by_id(std::string_view id);

/// Adds one of the operator's states, which clients can neither replace nor evict. A state without
/// an id gets a random UUID.
void configure_state(StateRegistry& states, NamedState state, bool is_default);

}  // namespace godwit::server
