#pragma once

#include "backend/cuda/kernels/kernels.hpp"
#include "godwit/events.hpp"
#include "graph/sampling.hpp"

// The launchers of what follows from logits. None changes them. Every array but the logits and the
// scratch may be in pinned memory.

namespace godwit::cuda {

/// The rows that samples and queries name.
struct LogitRows {
  Rows outputs;
  int output_count = 0;
  Rows supplied;
  int width = 0;
};

/// Where the results of samples go.
struct DrawResults {
  TokenId* tokens = nullptr;
  float* shares = nullptr;
  TokenId* sampled = nullptr;  ///< By slot.
};

/// The most samples that draw_greedily() takes.
inline constexpr int kMostGreedyDraws = 64;

/// What the blocks that share a row have found so far. Zero between launches.
struct GreedyTally {
  unsigned long long best;
  unsigned arrived;
};

/// For few samples of the likeliest token, with no adjustment or mask. `samples` are read on the
/// host.
void draw_greedily(Queue queue, const LogitRows& logits, std::span<const SampleRequest> samples,
                   GreedyTally* tallies, DrawResults results);

/// The most rows that draw() works on at once.
inline constexpr int kMostDrawBlocks = 128;

struct DrawArgs {
  const SampleRequest* samples = nullptr;  ///< With simplified samplers.
  int count = 0;
  const Adjustment* adjustments = nullptr;
  const std::uint32_t* masks = nullptr;  ///< Each with a bit for every column of `scratch`.
  Rows scratch;                          ///< For adjusted rows: one for each block.
  int blocks = 0;
  DrawResults results;
};

void draw(Queue queue, const LogitRows& logits, const DrawArgs& args);

struct PlacedProbe {
  LogProbQuery probe;
  std::int32_t first_alternative = 0;
};

struct ProbeArgs {
  const PlacedProbe* queries = nullptr;
  int count = 0;
  const TokenId* tokens = nullptr;  ///< Of the samples.
  float* log_probs = nullptr;
  Alternative* alternatives = nullptr;
};

void probe(Queue queue, const LogitRows& logits, const ProbeArgs& args);

/// Gathers `count` rows, or their softmax, into `out`, which is unpadded.
void score(Queue queue, const LogitRows& logits, const std::int32_t* rows, int count, Scores scores,
           float* out);

}  // namespace godwit::cuda
