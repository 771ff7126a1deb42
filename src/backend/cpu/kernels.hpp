#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "backend/cpu/layout.hpp"

// The inner loops, once for each instruction set. Every one of them computes a row's result with
// the same operations in the same order whichever rows it is given with, so results are
// bit-identical for any batching, chunking and number of threads. Only the sets that round to bf16
// differ, since they do so for many rows alone.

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

/// Where the sums of a product go.
struct Output {
  Rows rows;
  Activation activation = Activation::None;
  bool accumulate = false;

  [[nodiscard]] Output from(std::ptrdiff_t row, std::ptrdiff_t column = 0) const {
    return {rows.from(row, column), activation, accumulate};
  }
};

/// The most panels that a kernel reads side by side.
inline constexpr int kMostPanels = 4;
inline constexpr int kMostDenseRows = 256;
inline constexpr int kMostSparseRows = 128;
inline constexpr int kMostSparseOutputs = 4096;

/// A thread's own memory for products.
struct alignas(kCacheLine) Workspace {
  static constexpr int kSums = 32 << 10;

  float sums[kSums];
  float widened[kMostPanels * kPanel * kPiece];
  std::byte converted[kMostPanels * kPanel * kPiece * 2];
};

/// A product's inputs in the form that its kernel reads, and in that order: [piece][row].
struct Staged {
  /// A kernel may read this many rows past the end, and ignore them.
  static constexpr int kSlackRows = 32;

  std::byte* data = nullptr;
  std::ptrdiff_t piece_stride = 0;
};

/// Some rows of a MatMul against some consecutive panels.
struct DenseBlock {
  const DenseMatrix* matrix = nullptr;
  int first_panel = 0;
  int panels = 0;
  Staged in;
  int rows = 0;
  Output out;  ///< From the matrix's first output.
};

struct DenseKernel {
  /// The bytes of one piece of one staged row.
  std::ptrdiff_t row_bytes;
  /// A block's rows should be a multiple of this.
  int tile_rows;
  void (*stage)(const float* in, int size, Staged row);
  void (*multiply)(const DenseBlock& block, Workspace& workspace);
};

/// A non-zero input.
struct Active {
  std::int32_t index;
  float value;
};

/// The sparse kernel takes this many inputs at a time.
inline constexpr int kActiveGroup = 8;
/// They are looked for among this many at a time.
inline constexpr int kActiveRun = 64;

/// A row's non-zero inputs, in order. Zeros fill the last group, and one more that is prefetched.
struct ActiveList {
  const Active* begin;
  const Active* end;
};

/// Some rows of a MatMul against whole spans of a SparseMatrix, with at most Workspace::kSums
/// sums.
struct SparseBlock {
  const SparseMatrix* matrix = nullptr;
  int first_span = 0;
  int spans = 0;
  const ActiveList* in = nullptr;
  int rows = 0;
  Output out;  ///< From the matrix's first output.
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
  /// What may be counted on to stay in a core's level-2 cache.
  std::ptrdiff_t cache_bytes;

  /// The kernel for a product. Inputs that are `narrow` need only be kept as well as fp16 would.
  const DenseKernel& (*dense)(const DenseMatrix& matrix, int rows, bool narrow);
  /// `first` is a multiple of kActiveRun. `out` has room for all the inputs and two groups.
  ActiveList (*list_active)(const float* in, int first, int end, Active* out);
  void (*sparse)(const SparseBlock& block, Workspace& workspace);
  /// Writes sums to the first row of `out`.
  void (*finish)(const float* sums, int size, const Output& out);
  void (*map)(Map::Function function, Activation activation, const float* a, const float* b,
              const float* c, float* out, int size);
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
const Kernels* avx512_kernels();
const Kernels* avx512_bf16_kernels();
const Kernels* amx_kernels();
const Kernels* neon_kernels();

}  // namespace godwit::cpu
