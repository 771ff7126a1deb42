#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <cuda_runtime_api.h>

#include "backend/cuda/kernels/tiles.hpp"
#include "graph/operations.hpp"
#include "graph/sampling.hpp"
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
  /// If 2, a matmul's input row takes two rows of halves: itself rounded, and what rounding left.
  std::uint8_t parts = 1;
};

/// A QuantLayout and its QuantisedSections, for kernels that read rows in the host's layout.
struct RowFormat {
  int bits = 0;   ///< 0 if the rows are not quantised.
  int pitch = 0;  ///< The bytes from row to row.
  int zero = 0;   ///< As in TileFormat.
  int block = 0;
  int group = 0;
  int scales = 0;
  int offsets = 0;  ///< 0 without offsets.
  int factors = 0;
  int offset_factors = 0;
  bool book = false;
  Magnitudes levels;
};

struct Table {
  Rows rows;
  RowFormat format;
};

/// If it is quantised, it is stored as tiles.hpp says, and `rows` gives its inputs' width and
/// stride.
struct Matrix {
  Rows rows;
  TileFormat format;
  int output_tiles = 0;  ///< A multiple of kPanelTiles.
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

/// Only matrices may be narrower than fp32, and only those of kFusedHeadSize may be Int16.
enum class StateFormat { Fp32, Fp16, Int16 };

/// The size of a head in StateFormat::Int16, which int16_head.cuh defines.
inline constexpr int kInt16HeadBytes = 11136;

/// One part of every slot's state. A head of floats or halves is stored [value][key], so sums over
/// keys are contiguous.
struct StatePart {
  std::byte* first = nullptr;
  std::int64_t slot_bytes = 0;
  StateFormat format = StateFormat::Fp32;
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

inline constexpr std::size_t kWorkspaceBytes = 32 << 20;
/// The most blocks of one launch that may split K through a Workspace.
inline constexpr int kMostSplitBlocks = 1024;

/// Scratch memory for the operations of one stream, which use it one after another.
struct Workspace {
  void* memory = nullptr;        ///< kWorkspaceBytes
  unsigned* arrivals = nullptr;  ///< kMostSplitBlocks counters, which are 0 between kernels.
};

/// Weights of later kernels. A kernel prefetches them into L2 as it ends, so that the memory stays
/// busy until the next kernel issues its own loads.
struct PrefetchList {
  static constexpr int kMost = 12;

  struct Stretch {
    const std::byte* start = nullptr;
    unsigned bytes = 0;
  };

  Stretch stretches[kMost];
};

/// The architecture that the active GPU's kernels were compiled for, as in 90.
int compiled_architecture();
/// These load the kernels that are launched outside the graphs, while there is room for them.
void load_samplers();
void load_pooling();
void load_state_copies();

// rows.cu

/// Copies a multiple of 16 bytes from pinned memory. A kernel starts sooner than cudaMemcpyAsync.
void import_step(Queue queue, const void* from, void* to, int bytes);
/// Skips the rows that the step supplies as embeddings.
void embed(Queue queue, StepView step, int rows, const Table& table, const TokenId* sampled,
           Rows out);
void select_outputs(Queue queue, StepView step, int rows, Rows in, Rows out);
void normalize(Queue queue, int rows, Rows in, NormVectors norm, int group, Rows out);
void group_sum(Queue queue, int rows, Rows in, int group, Rows out);
void shift(Queue queue, StepView step, int rows, Rows in, StatePart state, Rows out);
void row_matmul(Queue queue, int rows, Rows in, Rows matrices, Rows out);
/// Writes a dense row of `sums` for each pool. Both may be pinned memory.
void pool_rows(Queue queue, std::span<const Pool> pools, Rows in, float* sums);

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
  const float* gain = nullptr;  ///< Null for ones.
  int mixes = 0;
  const float* amounts[kMostMixes] = {};
  Rows outs[kMostMixes];
};

void norm_shift_mix(Queue queue, StepView step, const StepInfo& info, const NormShiftMixArgs& args);

// gemv.cu, gemm.cu, gather_gemv.cu, sparse.cu

/// `in` has the type of `matrix`, unless the matrix is quantised. If it is in two parts, so are
/// all of its launch, which counts each part as a row. Only dense_gemv(), gemm() and split_k_gemm()
/// can add them up.
struct MatMulArgs {
  Rows in;
  Matrix matrix;
  Rows out;
  Activation activation = Activation::None;
  bool accumulate = false;
};

/// Whether the GEMMs can apply an activation in their epilogue.
inline bool has_activation(Activation activation) {
  using enum Activation;
  return activation == None || activation == ReluSquared || activation == Sigmoid ||
         activation == Tanh || activation == Silu;
}

inline bool suits_gemm(const MatMulArgs& matmul) {
  return matmul.in.half && has_activation(matmul.activation) &&
         !(matmul.accumulate && matmul.out.half);
}

/// The rows that these kernels take in one pass over the weights. More take more passes.
inline constexpr int kDenseHalfRows = 32;
inline constexpr int kDenseFloatRows = 8;
inline constexpr int kSparseRows = 8;

/// Independent matmuls whose matrices have a row per output.
void dense_gemv(Queue queue, int rows, std::span<const MatMulArgs> matmuls);
/// For a matrix with a row per input. Reads only the rows whose input is non-zero in some live row.
void sparse_gemv(Queue queue, int rows, const std::int32_t* live_rows, const MatMulArgs& matmul);

/// Independent matmuls of fp16 rows and matrices.
struct GemmWork {
  static constexpr int kMostMatMuls = 8;

  std::span<const MatMulArgs> matmuls;
  int rows = 0;
  bool by_input = false;  ///< Whether the matrices have a row for each input.
  int sm_count = 0;
  Workspace workspace;
  PrefetchList next;
};

/// These two need sm_80.
void gemm(Queue queue, const GemmWork& work);
/// As sparse_gemv(), on the tensor cores. It takes one matmul of up to kSparseRows rows.
void gather_gemv(Queue queue, const std::int32_t* live_rows, const GemmWork& work);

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

/// In heads.cu, for kFusedHeadSize and an output of floats. `runs` counts only prefill runs.
void scan6_decode(Queue queue, StepView step, int rows, const Scan6Args& args);
void scan6_serial(Queue queue, StepView step, int runs, const Scan6Args& args);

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

// wkv7.cu

struct GateVectors {
  const float *decay_bias, *rate_bias, *value_bias, *removal_scale, *key_rate, *bonus;
};

/// `decay`, `rate` and `value_mix` are of one type. The other inputs are of that type too, or fp32.
struct Wkv7Args {
  Rows receptance, key, value, decay, rate, value_mix, gate, first_value, out;
  GateVectors vectors;
  NormVectors norm;
  StatePart state;
  /// Scratch for wkv7_serial(): two rows of floats, and a float per head.
  Rows scratch[2], bonuses;
};

/// The most that a step of the class has, and the SMs to spread its prefill over.
struct PrefillSize {
  int token_rows = 0;
  int prefill_rows = 0;
  int runs = 0;  ///< Prefill runs.
  int sm_count = 0;
};

void wkv7_decode(Queue queue, StepView step, int rows, const Wkv7Args& args);
/// Prefill, token by token. It takes fp32 inputs and overwrites them.
void wkv7_serial(Queue queue, StepView step, const PrefillSize& size, const Wkv7Args& args);

// chunks_scan.cu: prefill on the tensor cores, which needs sm_80.

inline constexpr int kPreparedHalves = 352;

struct ChunkScratch {
  Rows prepared;         ///< kPreparedHalves halves for each head.
  Rows decays;           ///< A float for each channel.
  void* maps = nullptr;  ///< A Workspace's memory.
};

/// Writes fp16.
void wkv7_chunks(Queue queue, StepView step, const PrefillSize& size, const Wkv7Args& args,
                 const ChunkScratch& scratch);
/// For kFusedHeadSize and an output of floats.
void scan6_chunks(Queue queue, StepView step, const PrefillSize& size, const Scan6Args& args,
                  const ChunkScratch& scratch);

}  // namespace godwit::cuda
