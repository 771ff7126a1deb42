#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <cuda_runtime_api.h>

#include "base/encoding.hpp"
#include "graph/operations.hpp"
#include "graph/step.hpp"

// The kernels' launchers. Each is sized for a class of steps and reads the live row count from
// device memory, so one captured launch serves the whole class. No sum depends on the order of
// floating-point atomics, so results are deterministic.

namespace godwit::cuda {

/// Rows of buffers, weights and states are zero-padded to a multiple of this many elements, and
/// matrices to a multiple of this many rows. The padding always stays zero.
inline constexpr int kPadding = 32;

/// The head size of every released model. It has fused kernels.
inline constexpr int kFusedHeadSize = 64;

/// Rows of floats or halves in device memory.
struct Rows {
  void* data = nullptr;
  int stride = 0;  ///< In elements.
  int width = 0;
  bool half = false;
};

/// A QuantLayout as the kernels read it. Rows keep the layout of QuantisedSections.
struct QuantFormat {
  int bits = 0;           ///< 0 if the matrix is not quantised.
  int pitch = 0;          ///< The bytes from row to row: a multiple of 32, padded with zeros.
  bool by_input = false;  ///< Whether it has a row for each input, not for each output.
  int zero = 0;
  int block_shift = 0;
  int group_shift = 0;  ///< 0 without factors.
  int scales = 0;
  int offsets = 0;  ///< 0 without offsets.
  int factors = 0;
  int offset_factors = 0;
  unsigned levels[4] = {};  ///< The magnitude of each 4-bit code's level, a byte each.
};

/// If it is quantised, `rows.stride` counts values and `rows.half` is unused.
struct Matrix {
  Rows rows;
  QuantFormat format;
};

struct StepCounts {
  std::int32_t rows;
  std::int32_t decode_rows;
  std::int32_t runs;
  std::int32_t outputs;
};

/// A Step in device memory. Padding rows have the length 0.
struct StepView {
  const StepCounts* counts = nullptr;
  const StepRow* rows = nullptr;
  const std::int32_t* runs = nullptr;
  const std::int32_t* outputs = nullptr;
};

/// One part of every slot's state. A head is stored [value][key], so sums over keys are contiguous.
struct StatePart {
  std::byte* first = nullptr;
  std::int64_t slot_bytes = 0;
  bool half = false;  ///< Only matrices may be.
};

struct NormVectors {
  const float* weight = nullptr;
  const float* bias = nullptr;
  float epsilon = 0;
};

/// The stream that kernels are launched on.
struct Queue {
  cudaStream_t stream = nullptr;
  bool overlap = false;  ///< Whether to use programmatic dependent launch.
};

/// The architecture that the active GPU's kernels were compiled for, as in 90.
int compiled_architecture();

// rows.cu

/// Copies a multiple of 16 bytes from pinned memory. A kernel starts sooner than cudaMemcpyAsync.
void import_step(Queue queue, const void* from, void* to, int bytes);
/// Skips the rows that the step supplies as embeddings.
void embed(Queue queue, StepView step, int rows, const Matrix& table, const TokenId* sampled,
           Rows out);
void select_outputs(Queue queue, StepView step, int rows, Rows in, Rows out);
void normalize(Queue queue, int rows, Rows in, NormVectors norm, int group, Rows out);
void group_sum(Queue queue, int rows, Rows in, int group, Rows out);
void shift(Queue queue, StepView step, int rows, Rows in, StatePart state, Rows out);

/// Rows, a vector (stride 0), or a constant (no data).
struct MapOperand {
  Rows rows;
  float constant = 0;
};

struct MapArgs {
  Map::Function function = Map::Function::MultiplyAdd;
  MapOperand a, b, c;
  Activation activation = Activation::None;
  Rows out;
};

/// Applies maps of the same width in order, fused into few launches.
void map(Queue queue, int rows, std::span<const MapArgs> maps);

// mix.cu

struct NormShiftMixArgs {
  static constexpr int kMostMixes = 6;
  static constexpr int kMostWidth = 4096;

  Rows in;
  NormVectors norm;
  StatePart state;
  int mixes = 0;
  const float* amounts[kMostMixes] = {};
  Rows outs[kMostMixes];
};

void norm_shift_mix(Queue queue, StepView step, const StepInfo& info, const NormShiftMixArgs& args);

// gemv.cu, sparse.cu

/// `in` has the type of `matrix`, unless the matrix is quantised.
struct MatMulArgs {
  Rows in;
  Matrix matrix;
  Rows out;
  Activation activation = Activation::None;
  bool accumulate = false;
};

/// The rows that these kernels take in one pass over the weights. More take more passes.
inline constexpr int kDenseHalfRows = 32;
inline constexpr int kDenseFloatRows = 8;
inline constexpr int kSparseRows = 8;

/// Independent matmuls whose matrices have a row per output.
void dense_gemv(Queue queue, int rows, std::span<const MatMulArgs> matmuls);
/// For a matrix with a row per input. Reads only the rows whose input is non-zero in some live row.
void sparse_gemv(Queue queue, int rows, const std::int32_t* live_rows, const MatMulArgs& matmul);

// scans.cu. The inputs are floats, and `runs` is the most that a step of the class has.

struct Scan4Args {
  Rows key, value, out;
  const float *log_decay, *bonus;
  StatePart numerator, denominator, exponent;
};

struct Scan6Args {
  Rows receptance, decay, key, value, out;
  const float* bonus;
  StatePart state;
  int head_size = 0;
};

struct Scan7Args {
  Rows receptance, decay, key, value, removal, rate, out;
  StatePart state;
  int head_size = 0;
};

void scan4(Queue queue, StepView step, int runs, const Scan4Args& args);
void scan6(Queue queue, StepView step, int runs, const Scan6Args& args);
void scan7(Queue queue, StepView step, int runs, const Scan7Args& args);

/// In heads.cu, for kFusedHeadSize and an output of floats.
void scan6_by_head(Queue queue, StepView step, int decode_rows, int prefill_runs,
                   const Scan6Args& args);

/// A copy between a state part and floats in the host's layout.
struct StateCopy {
  StatePart state;
  int size = 0;
  int head_size = 0;
  bool into_state = false;
};

/// With a row for each run.
void copy_states(Queue queue, StepView step, int runs, const StateCopy& copy, Rows rows);
/// `values` may be pinned memory.
void copy_state(cudaStream_t stream, const StateCopy& copy, int slot, float* values);

// wkv7.cu, chunks_scan.cu

/// The halves of scratch memory that wkv7_chunks() needs per head and row.
inline constexpr int kPreparedHalves = 352;

/// The rows from `receptance` to `first_value` are all of one type.
struct Wkv7Args {
  Rows receptance, key, value, decay, rate, value_mix, gate, first_value, out;
  const float *decay_bias, *rate_bias, *value_bias, *removal_scale, *key_rate, *bonus;
  NormVectors norm;
  StatePart state;
  /// Scratch for prefill: two rows of floats, a float per head, and halves for wkv7_chunks().
  Rows scratch[2], bonuses, prepared;
};

void wkv7_decode(Queue queue, StepView step, int rows, const Wkv7Args& args);
/// Prefill, over the at most `runs` prefill runs among `rows`. wkv7_serial takes fp32 inputs and
/// overwrites them. wkv7_chunks writes fp16 and needs sm_80.
void wkv7_serial(Queue queue, StepView step, int rows, int runs, const Wkv7Args& args);
void wkv7_chunks(Queue queue, StepView step, int rows, int runs, const Wkv7Args& args);

}  // namespace godwit::cuda
