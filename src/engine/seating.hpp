#pragma once

#include "engine/shared_cache.hpp"
#include "engine/track.hpp"
#include "runtime/runtime.hpp"

namespace godwit {

using Tracks = std::vector<std::shared_ptr<Track>>;

/// Decides what a track need not read, and fills its slot with the rest: from a cache, from a
/// state of the request's, or from another track that is reading the same tokens.
class Seating {
 public:
  /// `shared` may be null.
  Seating(Runtime& runtime, StateCache& cache, SharedCache* shared)
      : runtime_(runtime), cache_(cache), shared_(shared) {}

  /// Whether a request that could have a slot waits for the shared cache. The first call asks it.
  bool awaits_fetch(Task& task);

  /// Places the tracks that need it, and forks those whose leaders have arrived. A leader comes
  /// before its followers. Returns whether it did anything.
  bool update(const Tracks& tracks);
  /// Takes a snapshot, if the track's request allows that.
  void remember(Track& track);

  [[nodiscard]] std::int64_t skipped_tokens() const { return skipped_tokens_; }

 private:
  void place(Track& track, std::span<const std::shared_ptr<Track>> older);
  void load(Track& track, const std::optional<ModelState>& state);
  void load(Track& track, const Fetch& fetched);
  void fork(Track& track);
  void count_skipped(Track& track);

  Runtime& runtime_;
  StateCache& cache_;
  SharedCache* shared_;
  std::int64_t skipped_tokens_ = 0;
};

}  // namespace godwit
