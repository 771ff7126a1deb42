#pragma once

#include "engine/sequence.hpp"
#include "engine/shared_cache.hpp"
#include "runtime/runtime.hpp"

namespace godwit {

using Sequences = std::vector<std::shared_ptr<Sequence>>;

/// Spares sequences their prefill. It loads a slot from the prefix cache, from the shared cache or
/// from a state of the request's, or forks another sequence that is processing the same tokens.
class PrefixReuse {
 public:
  /// `shared` may be null.
  PrefixReuse(Runtime& runtime, PrefixCache& cache, SharedCache* shared)
      : runtime_(runtime), cache_(cache), shared_(shared) {}

  /// Whether the request is still waiting for the shared cache. The first call starts the fetch.
  bool awaits_fetch(SequenceGroup& group);

  /// Loads the slots that hold no state yet, and forks the sequences whose leaders have arrived. A
  /// leader must come before its followers. Returns whether it did anything.
  bool update(const Sequences& sequences);
  /// Takes a snapshot, if the sequence's request allows that.
  void take_snapshot(Sequence& sequence);

  [[nodiscard]] std::int64_t cached_tokens() const { return cached_tokens_; }

 private:
  void start(Sequence& sequence, std::span<const std::shared_ptr<Sequence>> older);
  void load(Sequence& sequence, const std::optional<ModelState>& state);
  void load(Sequence& sequence, const Fetch& fetched);
  void fork(Sequence& sequence);
  void count_cached(Sequence& sequence);

  Runtime& runtime_;
  PrefixCache& cache_;
  SharedCache* shared_;
  std::int64_t cached_tokens_ = 0;
};

}  // namespace godwit
