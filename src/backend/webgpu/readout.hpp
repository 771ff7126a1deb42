#pragma once

#include <map>

#include "backend/webgpu/kernel_call.hpp"
#include "graph/device.hpp"

namespace godwit::webgpu {

/// Where a Readout's results lie: the samples, then the queries, the scores and the sums.
struct ResultLayout {
  std::size_t samples = 0;
  std::vector<int> alternatives;  ///< Of each query.
  std::size_t scores = 0;
  std::size_t sums = 0;

  [[nodiscard]] StepResult unpack(std::span<const std::byte> results) const;
};

/// Carries out the Readouts of an executor's jobs. They run in order, so they share its buffers.
class ReadoutRunner {
 public:
  ReadoutRunner(Context& context, int vocabulary, Rows sampled);

  struct Started {
    std::vector<Range> results;
    ResultLayout layout;
  };

  /// The first `outputs` rows are those of `logits`.
  Started start(const Readout& readout, const Rows& logits, int outputs);
  /// Adds the pools, which read rows of this width.
  void pool(std::span<const Pool> pools, const Rows& result, int width, Started& started);
  /// Lets go of the executor's buffers, which are about to be replaced.
  void forget_buffers() { dispatches_.clear(); }

 private:
  enum class Kernel { Greedy, Sample, LogProb, Logits, Probabilities };

  Dispatch dispatch(Kernel kernel, const Rows& logits, std::size_t count);

  Context& context_;
  int vocabulary_;
  Rows sampled_;
  Range inputs_;
  Range scratch_;
  Range results_;
  Range pools_;
  Range sums_;
  /// Cached until a buffer is replaced.
  std::map<std::pair<Kernel, std::shared_ptr<Buffer>>, Dispatch> dispatches_;
};

}  // namespace godwit::webgpu
