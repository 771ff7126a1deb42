#include "server/core/engine_totals.hpp"

#include <algorithm>

namespace godwit::server {
namespace {

template <class Stats>
void add_members(const Stats& part, Stats& total, auto... members) {
  ((total.*members += part.*members), ...);
}

}  // namespace

void add_counters(const EngineStats& part, EngineStats& total) {
  using Engine = EngineStats;
  using Shared = SharedCacheStats;
  using Guesses = SpeculationStats;
  add_members(part, total, &Engine::steps, &Engine::read_tokens, &Engine::cached_tokens,
              &Engine::generated_tokens, &Engine::preemptions);
  add_members(part.shared, total.shared, &Shared::hits, &Shared::misses, &Shared::writes,
              &Shared::dropped_writes, &Shared::damaged, &Shared::failures);
  add_members(part.speculation, total.speculation, &Guesses::steps, &Guesses::draft_read_tokens);
  for (const auto proposer :
       {&Guesses::lookup, &Guesses::prediction, &Guesses::grammar, &Guesses::draft}) {
    add_members(part.speculation.*proposer, total.speculation.*proposer,
                &ProposerStats::proposed_tokens, &ProposerStats::accepted_tokens);
  }
}

void add_gauges(const EngineStats& part, EngineStats& total) {
  using Engine = EngineStats;
  add_members(part, total, &Engine::max_batch, &Engine::queued, &Engine::running, &Engine::parked,
              &Engine::max_parked, &Engine::snapshots, &Engine::device_cache_bytes,
              &Engine::device_cache_budget, &Engine::host_cache_bytes, &Engine::host_cache_budget);
  total.chunk_size = std::max(total.chunk_size, part.chunk_size);
}

}  // namespace godwit::server
