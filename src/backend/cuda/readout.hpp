#pragma once

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>

#include "backend/cuda/kernels/sample.hpp"
#include "backend/cuda/weight.hpp"

namespace godwit::cuda {

/// Blocks of memory that are lent again and again. Freeing one would wait for the device, so they
/// are kept, in sizes that are powers of two. Thread-safe.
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

/// Carries out one Readout at a time. Kernels read its lists and write their results in pinned
/// memory, so only whole rows need a transfer.
class Reader {
 public:
  explicit Reader(ReadoutMemory& memory) : memory_(memory) {}
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { release(); }

  /// After the stream has done this, the logits may change.
  void start(cudaStream_t stream, const Readout& readout, const Rows& logits, int outputs,
             TokenId* sampled);
  [[nodiscard]] bool has_scores() const { return !scores_.empty(); }
  void fetch_scores(cudaStream_t stream) const;

  // These are for when the device has finished, and do not call it.
  StepResult take();
  void release();

 private:
  /// Arrays in the pinned block that the device reads.
  struct Inputs {
    std::span<SampleRequest> samples;
    std::span<Adjustment> adjustments;
    std::span<std::uint32_t> masks;
    std::span<PlacedProbe> queries;
    std::span<std::int32_t> score_rows;
    std::span<float> supplied;
  };

  /// Borrows the blocks, and cuts them into arrays.
  Inputs lay_out(const Readout& readout);
  void start_draws(Queue queue, const Readout& readout, const LogitRows& rows, const Inputs& inputs,
                   TokenId* sampled);
  [[nodiscard]] float* device_rows() const {
    return reinterpret_cast<float*>(device_.memory.get());
  }

  ReadoutMemory& memory_;
  BlockPool<PinnedMemory>::Block pinned_;
  BlockPool<DeviceMemory>::Block device_;  ///< The supplied rows, and then the scores.
  const float* device_scores_ = nullptr;

  std::span<TokenId> tokens_;
  std::span<float> shares_;
  std::span<float> log_probs_;
  std::span<Alternative> alternatives_;
  std::span<float> scores_;
};

}  // namespace godwit::cuda
