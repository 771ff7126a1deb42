#pragma once

#include "backend/cuda/kernels/kernels.hpp"

// One persistent kernel that takes a single token through all of RWKV-7's layers, for fp16 weights
// and the int16 state. It needs nothing from sm_90.

namespace godwit::cuda::mega {

/// The matmuls that read the time mix's inputs. The last four are the first factors of low-rank
/// products, and the first layer lacks the very last.
// NOLINTNEXTLINE(readability-identifier-naming): they serve as indexes, like the constants below.
enum Projection { kReceptance, kKey, kValue, kDecay, kRate, kGate, kValueMix, kProjections };

inline constexpr int kLowRanks = kProjections - kDecay;
inline constexpr int kParameters = 8;
inline constexpr int kMostWidth = 4096;
inline constexpr int kFewestBlocks = 8;
/// The limit of dynamic shared memory, with which a block fits from sm_80 on.
inline constexpr int kMostSharedBytes = 56 << 10;

__host__ __device__ constexpr int most_rank(int projection) {
  return projection == kGate ? 512 : projection == kValueMix ? 128 : 192;
}

/// A layer norm, and slot 0's state of the token shift after it.
struct Shifted {
  NormVectors norm;
  std::byte* state = nullptr;
};

/// Matrices are fp16, with a row per output, but for `down`.
struct alignas(16) Layer {
  Shifted att, ffn;
  const float* amounts[kProjections] = {};
  const void* projections[kProjections] = {};
  const void* expansions[kLowRanks] = {};  ///< The second factors.
  int outputs[kProjections] = {};          ///< Of each projection, with their padding.
  float group_epsilon = 0;
  /// Those of GateVectors in order, and then the group norm's weight and bias.
  const float* parameters[kParameters] = {};
  std::byte* heads = nullptr;  ///< Slot 0's.
  const float* ffn_amount = nullptr;
  const void *output = nullptr, *up = nullptr, *down = nullptr;
};

struct Args {
  const Layer* layers = nullptr;  ///< In device memory.
  int layer_count = 0;
  int blocks = 0;  ///< One for each SM.
  int width = 0;
  int hidden = 0;
  int outputs[kProjections] = {};  ///< As in any layer that has the projection.
  Activation activations[kProjections] = {};
  /// Each block takes rows of one projection. Any blocks before the first projection's are kept for
  /// the heads, and have no channels of the residual stream either.
  int first_block[kProjections + 1] = {};
  float* x = nullptr;  ///< The residual stream, which the kernel reads and replaces.
  std::int64_t slot_bytes = 0;
  float* mailboxes = nullptr;  ///< Of mailbox_floats(), zeroed before the first launch.
  int prefetch_bytes = 0;      ///< How much of its next projection a waiting block prefetches.
};

std::size_t mailbox_floats(const Args& args);
int shared_bytes(const Args& args);

/// For a step whose only row decodes.
void decode(cudaStream_t stream, StepView step, const Args& args);

}  // namespace godwit::cuda::mega
