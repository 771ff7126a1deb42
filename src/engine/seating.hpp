#pragma once

#include "engine/track.hpp"
#include "runtime/runtime.hpp"

namespace godwit {

using Tracks = std::vector<std::shared_ptr<Track>>;

/// Decides what a track need not read, and fills its slot with the rest: from the cache, from a
/// state of the request's, or from another track that is reading the same tokens.
class Seating {
 public:
  Seating(Runtime& runtime, StateCache& cache) : runtime_(runtime), cache_(cache) {}

  /// Places the tracks that need it, and forks those whose leaders have arrived. A leader comes
  /// before its followers. Returns whether it did anything.
  bool update(const Tracks& tracks);
  /// Takes a snapshot, if the track's request allows that.
  void remember(const Track& track);

  [[nodiscard]] std::int64_t skipped_tokens() const { return skipped_tokens_; }

 private:
  void place(Track& track, std::span<const std::shared_ptr<Track>> older);
  void load(Track& track, const std::optional<ModelState>& state);
  void fork(Track& track);
  void count_skipped(Track& track);

  Runtime& runtime_;
  StateCache& cache_;
  std::int64_t skipped_tokens_ = 0;
};

}  // namespace godwit
