#pragma once

#include "backend/cuda/kernels/kernels.hpp"
#include "godwit/events.hpp"
#include "graph/sampling.hpp"

// The launchers of sampling, log-probability queries and scores. None changes the logits. Every
// array except the logits and the scratch may be in pinned memory.

namespace godwit::cuda {

/// The rows that samples and queries name.
struct LogitRows {
  Rows outputs;
  int output_count = 0;
  Rows supplied;
  int width = 0;
};

struct SampleResults {
  TokenId* tokens = nullptr;
  float* shares = nullptr;
  TokenId* sampled = nullptr;  ///< By slot.
};

/// The most samples that sample_greedily() takes.
inline constexpr int kMostGreedySamples = 64;

/// What the blocks that share a row have found so far. Zero between launches.
struct GreedyTally {
  unsigned long long best;
  unsigned arrived;
};

/// The fast path for a few greedy samples with no adjustment or mask. The host reads `samples`.
void sample_greedily(Queue queue, const LogitRows& logits, std::span<const SampleRequest> samples,
                     GreedyTally* tallies, SampleResults results);

/// The most rows that sample() works on at once.
inline constexpr int kMostSampleBlocks = 128;

struct SampleArgs {
  const SampleRequest* samples = nullptr;  ///< With simplified samplers.
  int count = 0;
  const Adjustment* adjustments = nullptr;
  const std::uint32_t* masks = nullptr;  ///< Each with a bit for every column of `scratch`.
  Rows scratch;                          ///< For adjusted rows: one for each block.
  int blocks = 0;
  SampleResults results;
};

void sample(Queue queue, const LogitRows& logits, const SampleArgs& args);

struct PlacedQuery {
  LogProbQuery query;
  std::int32_t first_alternative = 0;
};

struct QueryArgs {
  const PlacedQuery* queries = nullptr;
  int count = 0;
  const TokenId* tokens = nullptr;  ///< The samples' results.
  float* log_probs = nullptr;
  Alternative* alternatives = nullptr;
};

void query_log_probs(Queue queue, const LogitRows& logits, const QueryArgs& args);

/// Gathers `count` rows, or their softmax, into `out`, which is unpadded.
void score(Queue queue, const LogitRows& logits, const std::int32_t* rows, int count, Scores scores,
           float* out);

}  // namespace godwit::cuda
