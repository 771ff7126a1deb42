#pragma once

#include <map>

#include "engine/scheduler.hpp"

namespace godwit {

/// Serves embeddings. For each layer in use, a scheduler runs the model up to that layer, and reads
/// back the residual stream where logits would be. Generation thus pays nothing for them.
class Embedder {
 public:
  /// `generation` is how the engine's other scheduler is set up.
  Embedder(LanguageModel language, const EngineOptions& options, const Sizing& generation);

  Generation submit(PreparedRequest request);
  /// Adds its requests and its counts.
  void add_to(EngineStats& stats) const;

 private:
  const LanguageModel language_;
  const EngineOptions options_;
  const int chunk_size_;

  std::mutex starting_;  ///< Held by submit(), which may wait for the device.
  mutable std::mutex mutex_;
  std::map<int, std::shared_ptr<Scheduler>> schedulers_;
  EngineStats retired_;
};

}  // namespace godwit
