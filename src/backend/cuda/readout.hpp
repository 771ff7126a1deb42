#pragma once

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>

#include "backend/cuda/kernels/sample.hpp"
#include "backend/cuda/weight.hpp"

namespace godwit::cuda {

/// A thread-safe pool of power-of-two blocks. They are kept, as cudaFree synchronises the device.
template <class Memory>
class BlockPool {
 public:
  struct Block {
    std::size_t bytes = 0;
    Memory memory;
  };

  /// Calls `allocate(bytes)` if no spare block is large enough.
  Block borrow(std::size_t bytes, const auto& allocate) {
    bytes = std::bit_ceil(std::max(bytes, kLeast));
    {
      const std::lock_guard lock(mutex_);
      if (const auto found = spare_.lower_bound(bytes); found != spare_.end()) {
        auto node = spare_.extract(found);
        return {node.key(), std::move(node.mapped())};
      }
    }
    return {bytes, allocate(bytes)};
  }

  void take_back(Block& block) {
    const std::lock_guard lock(mutex_);
    if (block.memory) spare_.emplace(block.bytes, std::move(block.memory));
  }

 private:
  static constexpr std::size_t kLeast = std::size_t{1} << 20;

  std::mutex mutex_;
  std::multimap<std::size_t, Memory> spare_;
};

/// What the readouts of one executor share.
struct ReadoutMemory {
  ReadoutMemory(const Context& owner, int vocabulary, int slots);

  const Context& context;
  Buffer adjusted;
  DeviceMemory tallies;
  BlockPool<PinnedMemory> pinned;
  BlockPool<DeviceMemory> device;
};

/// Runs one Readout at a time. Kernels read its lists from pinned memory and write their results
/// there, so only whole rows of logits need a transfer.
class ReadoutRunner {
 public:
  explicit ReadoutRunner(ReadoutMemory& memory) : memory_(memory) {}
  ReadoutRunner(const ReadoutRunner&) = delete;
  ReadoutRunner& operator=(const ReadoutRunner&) = delete;
  ~ReadoutRunner() { release(); }

  /// Enqueues the readout. Later work on the stream may overwrite the logits.
  void start(cudaStream_t stream, const Readout& readout, const Rows& logits, int outputs,
             const Rows& result, TokenId* sampled);
  /// Whether fetch_scores() must follow.
  [[nodiscard]] bool has_scores() const { return !scores_.empty() && device_.memory; }
  void fetch_scores(cudaStream_t stream) const;

  // Call these only after the device has finished. They make no CUDA calls.
  StepResult take();
  void release();

 private:
  /// Arrays in the pinned block that the device reads.
  struct Inputs {
    std::span<SampleRequest> samples;
    std::span<Adjustment> adjustments;
    std::span<std::uint32_t> masks;
    std::span<PlacedQuery> queries;
    std::span<std::int32_t> score_rows;
    std::span<float> supplied;
    std::span<Pool> pools;
  };

  /// Borrows the blocks, and cuts them into arrays.
  Inputs lay_out(const Readout& readout, int result_width);
  void start_samples(Queue queue, const Readout& readout, const LogitRows& rows,
                     const Inputs& inputs, TokenId* sampled);
  [[nodiscard]] float* device_rows() const {
    return reinterpret_cast<float*>(device_.memory.get());
  }

  ReadoutMemory& memory_;
  BlockPool<PinnedMemory>::Block pinned_;
  /// The supplied rows, and then the scores. If the GPU has no room for them, the kernels use the
  /// pinned block, which is slower.
  BlockPool<DeviceMemory>::Block device_;
  const float* device_scores_ = nullptr;

  std::span<TokenId> tokens_;
  std::span<float> shares_;
  std::span<float> log_probs_;
  std::span<Alternative> alternatives_;
  std::span<float> scores_;
  std::span<float> sums_;
};

}  // namespace godwit::cuda
