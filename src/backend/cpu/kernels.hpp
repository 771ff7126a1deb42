#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "backend/cpu/layout.hpp"

// The inner loops, compiled once per instruction set. A row's result always comes from the same
// operations in the same order, whichever rows share its batch, so results are bit-identical for
// any batching, chunking and thread count. The bf16 sets are the exception: they round only in
// GEMMs of many rows.

namespace godwit::cpu {

/// Rows are padded to a multiple of this, so that whole panels and spans may be written.
inline constexpr int kRowPadding = 128;

struct Rows {
  float* data = nullptr;
  std::ptrdiff_t stride = 0;

  float* operator[](std::ptrdiff_t row) const { return data + row * stride; }
  [[nodiscard]] Rows from(std::ptrdiff_t row, std::ptrdiff_t column = 0) const {
    return {(*this)[row] + column, stride};
  }
};

/// A matmul's destination, and whether its sums are activated or accumulated there.
struct Epilogue {
  Rows rows;
  Activation activation = Activation::None;
  bool accumulate = false;

  [[nodiscard]] Epilogue from(std::ptrdiff_t row, std::ptrdiff_t column = 0) const {
    return {rows.from(row, column), activation, accumulate};
  }
};

/// The most panels that a kernel reads side by side.
inline constexpr int kMostPanels = 4;
inline constexpr int kMostDenseRows = 256;
inline constexpr int kMostSparseRows = 128;
inline constexpr int kMostSparseOutputs = 4096;

/// Per-thread scratch memory for matmuls.
struct alignas(kCacheLine) Workspace {
  static constexpr int kSums = 32 << 10;

  float sums[kSums];
  float widened[kMostPanels * kPanel * kPiece];
  std::byte converted[kMostPanels * kPanel * kPiece * 2];
};

/// A matmul's input, converted to its kernel's format and laid out [piece][row].
struct Staged {
  /// A kernel may read this many rows past the end, and ignore them.
  static constexpr int kSlackRows = 32;

  std::byte* data = nullptr;
  std::ptrdiff_t piece_stride = 0;
};

/// One task of a dense matmul: a range of rows times a range of panels.
struct DenseBlock {
  const DenseMatrix* matrix = nullptr;
  int first_panel = 0;
  int panels = 0;
  Staged in;
  int rows = 0;
  Epilogue out;  ///< Column 0 is the matrix's first output.
};

struct DenseKernel {
  /// The bytes of one piece of one staged row.
  std::ptrdiff_t row_bytes;
  /// A block's rows should be a multiple of this.
  int tile_rows;
  void (*stage)(const float* in, int size, Staged row);
  void (*multiply)(const DenseBlock& block, Workspace& workspace);
};

struct Active {
  std::int32_t index;
  float value;
};

/// The sparse kernel takes this many inputs at a time.
inline constexpr int kActiveGroup = 8;
/// Inputs are scanned for non-zeros in runs of this many.
inline constexpr int kActiveRun = 64;

/// A row's non-zero inputs, in order. Zeros pad the last group, and one more for prefetching.
struct ActiveList {
  const Active* begin;
  const Active* end;
};

/// One task of a sparse matmul: some rows times whole spans, with at most Workspace::kSums sums.
struct SparseBlock {
  const SparseMatrix* matrix = nullptr;
  int first_span = 0;
  int spans = 0;
  const ActiveList* in = nullptr;
  int rows = 0;
  Epilogue out;  ///< Column 0 is the matrix's first output.
};

struct NormVectors {
  const float* weight = nullptr;
  const float* bias = nullptr;
  float epsilon = 0;
};

/// One token of Scan4. The last three are the state.
struct Scan4Token {
  const float *key, *value, *log_decay, *bonus;
  float *out, *numerator, *denominator, *exponent;
};

/// One token of one head of Scan6.
struct Scan6Token {
  const float *receptance, *decay, *key, *value, *bonus;
  float* out;
};

/// One token of one head of Scan7.
struct Scan7Token {
  const float* receptance;
  const float* decay;
  const float* key;
  const float* value;
  const float* removal;
  const float* rate;
  float* out;
};

/// One head of Wkv7 over one run of rows. Everything starts at the head's first channel.
struct WkvRun {
  int length = 0;
  int head_size = 0;
  Rows receptance, key, value, decay, rate, value_mix, first_value, gate, out;
  const float *decay_bias, *rate_bias, *value_bias, *removal_scale, *key_rate, *bonus;
  NormVectors norm;
  float* state = nullptr;
  Rows scratch;  ///< kWkvScratchRows rows.
};

inline constexpr int kWkvScratchRows = 6;

struct Kernels {
  std::string_view name;
  int lanes;
  /// The working set that can be expected to stay in a core's L2 cache.
  std::ptrdiff_t cache_bytes;

  /// Selects a dense matmul's kernel. `narrow` inputs may be rounded to the precision of fp16.
  const DenseKernel& (*dense)(const DenseMatrix& matrix, int rows, bool narrow);
  /// `first` is a multiple of kActiveRun. `out` has room for all the inputs plus two groups.
  ActiveList (*list_active)(const float* in, int first, int end, Active* out);
  void (*sparse)(const SparseBlock& block, Workspace& workspace);
  /// Applies the epilogue to one row of sums.
  void (*finish)(const float* sums, int size, const Epilogue& out);
  void (*map)(Map::Function function, Activation activation, const float* a, const float* b,
              const float* c, float* out, int size);
  void (*multiply)(const float* a, const float* b, float* out, int size);
  float (*sum)(const float* in, int size);
  void (*normalize)(const float* in, const NormVectors& norm, float* out, int size);
  void (*scan4)(const Scan4Token& token, int size);
  void (*scan6)(const Scan6Token& token, float* state, int head_size);
  void (*scan7)(const Scan7Token& token, float* state, int head_size);
  void (*wkv7)(const WkvRun& run);
  /// The largest value, or NaN if any is NaN or +infinity.
  float (*peak)(const float* in, int size);
  /// out = exp((in - peak) * scale)
  void (*exponentiate)(const float* in, float peak, float scale, float* out, int size);
};

/// The kernels of an instruction set, by name in any letter case; the best if it is empty.
/// Throws if there are none, or if this processor cannot run them.
const Kernels& select_kernels(std::string_view instruction_set);

const Kernels& portable_kernels();
// These are null in a build for another architecture.
const Kernels* avx2_kernels();
const Kernels* avx_vnni_kernels();
const Kernels* avx512_kernels();
const Kernels* avx512_vnni_kernels();
const Kernels* avx512_bf16_kernels();
const Kernels* amx_kernels();
const Kernels* neon_kernels();

}  // namespace godwit::cpu
