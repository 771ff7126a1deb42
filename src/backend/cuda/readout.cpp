#include "backend/cuda/readout.hpp"

#include "godwit/error.hpp"

namespace godwit::cuda {
namespace {

/// Carves arrays out of a block. Without a block, it only measures them.
struct Suballocator {
  std::byte* block = nullptr;
  std::size_t bytes = 0;

  template <class T>
  void operator()(std::span<T>& array, std::size_t count) {
    if (block != nullptr) array = {reinterpret_cast<T*>(block + bytes), count};
    bytes += round_up(count * sizeof(T), 128);
  }
};

template <class T>
std::vector<T> copy_of(std::span<T> array) {
  return {array.begin(), array.end()};
}

}  // namespace

ReadoutMemory::ReadoutMemory(const Context& owner, int vocabulary, int slots)
    : context(owner),
      adjusted(owner, std::min(slots, kMostSampleBlocks), std::max(vocabulary, 1), Encoding::F32),
      tallies(owner.allocate_zeroed(kMostGreedySamples * sizeof(GreedyTally))) {}

ReadoutRunner::Inputs ReadoutRunner::lay_out(const Readout& readout, int result_width) {
  const Rows& shape = memory_.adjusted.rows();
  const std::size_t score_rows = readout.scores == Scores::None ? 0 : readout.score_rows.size();
  std::size_t alternatives = 0;
  for (const LogProbQuery& query : readout.queries) alternatives += query.alternatives;

  Inputs inputs;
  const auto cut_all = [&](Suballocator cut) {
    cut(inputs.samples, readout.samples.size());
    cut(inputs.adjustments, readout.adjustments.size());
    cut(inputs.masks, readout.masks.size() * (shape.stride / 32));
    cut(inputs.queries, readout.queries.size());
    cut(inputs.score_rows, score_rows);
    cut(inputs.supplied, readout.supplied.size() * shape.stride);
    cut(tokens_, readout.samples.size());
    cut(shares_, readout.samples.size());
    cut(log_probs_, readout.queries.size());
    cut(alternatives_, alternatives);
    cut(scores_, score_rows * shape.width);
    cut(inputs.pools, readout.pools.size());
    cut(sums_, readout.pools.size() * result_width);
    return cut.bytes;
  };
  const Context& context = memory_.context;
  pinned_ = memory_.pinned.borrow(
      cut_all({}), [&](std::size_t bytes) { return context.allocate_pinned(bytes); });
  cut_all({pinned_.memory.get()});
  const std::size_t rows = inputs.supplied.size_bytes() + scores_.size_bytes();
  if (rows == 0) return inputs;
  try {
    device_ = memory_.device.borrow(
        rows, [&](std::size_t bytes) { return context.allocate_zeroed(bytes); });
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory) throw;
  }
  return inputs;
}

void ReadoutRunner::start_samples(Queue queue, const Readout& readout, const LogitRows& rows,
                                  const Inputs& inputs, TokenId* sampled) {
  bool greedy = readout.samples.size() <= kMostGreedySamples;
  std::ranges::transform(readout.samples, inputs.samples.begin(), [&](SampleRequest request) {
    request.sampler = request.sampler.simplified();
    greedy =
        greedy && request.sampler.temperature == 0 && request.adjustments == 0 && request.mask < 0;
    return request;
  });
  const SampleResults results{tokens_.data(), shares_.data(), sampled};
  if (greedy) {
    return sample_greedily(queue, rows, readout.samples,
                           reinterpret_cast<GreedyTally*>(memory_.tallies.get()), results);
  }

  std::ranges::copy(readout.adjustments, inputs.adjustments.begin());
  const std::size_t words = memory_.adjusted.rows().stride / 32;
  std::uint32_t* next = inputs.masks.data();
  for (const auto& mask : readout.masks) {
    const std::size_t given = std::min(words, mask->size());
    next = std::fill_n(std::copy_n(mask->data(), given, next), words - given, 0);
  }
  const auto count = static_cast<int>(readout.samples.size());
  sample(queue, rows,
         {inputs.samples.data(), count, inputs.adjustments.data(), inputs.masks.data(),
          memory_.adjusted.rows(), std::min(count, memory_.adjusted.capacity()), results});
}

void ReadoutRunner::start(cudaStream_t stream, const Readout& readout, const Rows& logits,
                          int outputs, const Rows& result, TokenId* sampled) {
  const Inputs inputs = lay_out(readout, result.width);
  const Rows& shape = memory_.adjusted.rows();
  float* supplied = device_.memory ? device_rows() : inputs.supplied.data();
  const LogitRows rows{logits, outputs, {supplied, shape.stride, shape.width}, shape.width};
  const Queue queue{stream};

  std::ranges::copy(readout.pools, inputs.pools.begin());
  pool_rows(queue, inputs.pools, result, sums_.data());

  for (std::size_t i = 0; i < readout.supplied.size(); ++i)
    std::ranges::copy(*readout.supplied[i], &inputs.supplied[i * shape.stride]);
  if (!readout.supplied.empty() && device_.memory) {
    check(cudaMemcpyAsync(supplied, inputs.supplied.data(), inputs.supplied.size_bytes(),
                          cudaMemcpyHostToDevice, stream),
          "upload logits");
  }

  start_samples(queue, readout, rows, inputs, sampled);

  std::int32_t alternatives = 0;
  for (std::size_t i = 0; i < readout.queries.size(); ++i) {
    inputs.queries[i] = {readout.queries[i], alternatives};
    alternatives += readout.queries[i].alternatives;
  }
  query_log_probs(queue, rows,
                  {inputs.queries.data(), static_cast<int>(inputs.queries.size()), tokens_.data(),
                   log_probs_.data(), alternatives_.data()});

  if (scores_.empty()) return;
  std::ranges::copy(readout.score_rows, inputs.score_rows.begin());
  float* scores = device_.memory ? device_rows() + inputs.supplied.size() : scores_.data();
  score(queue, rows, inputs.score_rows.data(), static_cast<int>(inputs.score_rows.size()),
        readout.scores, scores);
  device_scores_ = scores;
}

void ReadoutRunner::fetch_scores(cudaStream_t stream) const {
  check(cudaMemcpyAsync(scores_.data(), device_scores_, scores_.size_bytes(),
                        cudaMemcpyDeviceToHost, stream),
        "read logits");
}

StepResult ReadoutRunner::take() {
  StepResult output{copy_of(tokens_),       copy_of(shares_), copy_of(log_probs_),
                    copy_of(alternatives_), copy_of(scores_), {sums_.begin(), sums_.end()}};
  release();
  return output;
}

void ReadoutRunner::release() {
  memory_.pinned.take_back(pinned_);
  memory_.device.take_back(device_);
}

}  // namespace godwit::cuda
