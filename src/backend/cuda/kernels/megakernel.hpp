#pragma once

#include "backend/cuda/kernels/kernels.hpp"

// One persistent kernel that takes a single token through all of RWKV-7's layers, for fp16 or
// quantised weights and the int16 state. It needs nothing from sm_90.

namespace godwit::cuda::mega {

/// The matmuls that read the time mix's inputs. The last four are the first factors of low-rank
/// products, and the first layer lacks the very last.
// NOLINTNEXTLINE(readability-identifier-naming): they serve as indexes, like the constants below.
enum Projection { kReceptance, kKey, kValue, kDecay, kRate, kGate, kValueMix, kProjections };

inline constexpr int kLowRanks = kProjections - kDecay;
inline constexpr int kParameters = 8;
inline constexpr int kMostWidth = 4096;
inline constexpr int kFewestBlocks = 8;
inline constexpr int kWarps = 16;
/// The most tiles that a warp has in flight.
inline constexpr int kMostDepth = 4;

__host__ __device__ constexpr int most_rank(int projection) {
  return projection == kGate ? 512 : projection == kValueMix ? 128 : 192;
}

/// What a warp copies at once: a tile, or one step of an fp16 matrix.
__host__ __device__ inline int stream_bytes(const auto& format) {
  return format.bits == 0 ? kTileOutputs * kStepInputs * 2 : format.tile_bytes();
}

/// A matrix with tiles or fp16 rows for its outputs.
struct Weights {
  const std::byte* data = nullptr;
  TileFormat format;
  int inputs = 0;        ///< With their padding.
  int tiles = 0;         ///< Along K.
  int bytes = 0;         ///< As stream_bytes().
  int depth = 1;         ///< A warp's slots for tiles: 1, 2 or kMostDepth.
  int across_shift = 0;  ///< log2 of the warps that split K.
};

/// Of a matrix with so many outputs.
__host__ __device__ inline unsigned bytes_of(const Weights& weights, int outputs) {
  return outputs / kTileOutputs * weights.tiles * weights.bytes;
}

/// A layer norm, and slot 0's state of the token shift after it.
struct Shifted {
  NormVectors norm;
  std::byte* state = nullptr;
  const float* gain = nullptr;  ///< Null for ones.
};

struct alignas(16) Layer {
  Shifted att, ffn;
  const float* amounts[kProjections] = {};
  Weights projections[kProjections];
  Weights expansions[kLowRanks];   ///< The second factors.
  int outputs[kProjections] = {};  ///< Of each projection.
  float group_epsilon = 0;
  /// Those of GateVectors in order, and then the group norm's weight and bias.
  const float* parameters[kParameters] = {};
  std::byte* heads = nullptr;  ///< Slot 0's.
  const float* ffn_amount = nullptr;
  Weights output, up;
  Matrix down;  ///< With panels, or an fp16 row per input.
};

struct Args {
  const Layer* layers = nullptr;  ///< In device memory.
  int layer_count = 0;
  int blocks = 0;  ///< One for each SM.
  int width = 0;
  int hidden = 0;                  ///< With its padding.
  int outputs[kProjections] = {};  ///< Padded, as in any layer that has the projection.
  Activation activations[kProjections] = {};
  /// Each block takes rows of one projection. Any blocks before the first projection's are kept for
  /// the heads, and have no channels of the residual stream either.
  int first_block[kProjections + 1] = {};
  float* x = nullptr;  ///< The residual stream, which the kernel reads and replaces.
  std::int64_t slot_bytes = 0;
  float* mailboxes = nullptr;  ///< Of mailbox_floats(), zeroed before the first launch.
  int prefetch_bytes = 0;      ///< The unit of what a waiting block prefetches.
  bool quantised = false;      ///< Whether any matrix is.
  // These two are for a quantised model.
  int slot_room = 0;   ///< Each warp's shared memory for tiles.
  int sum_floats = 0;  ///< The most partial sums of a block's GEMV.
};

/// The most that one of `blocks` blocks gets of `count` things, which come in whole grains.
__host__ __device__ inline int most_of(int count, int blocks, int grain = 1) {
  return (count + blocks * grain - 1) / (blocks * grain) * grain;
}

std::size_t mailbox_floats(const Args& args);
/// Static and dynamic together.
int shared_bytes(const Args& args);

/// For a step whose only row decodes.
void decode(cudaStream_t stream, StepView step, const Args& args);

}  // namespace godwit::cuda::mega
