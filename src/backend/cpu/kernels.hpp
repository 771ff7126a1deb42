#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "graph/program.hpp"

// The inner loops, once for each instruction set. Every one of them computes a row's result with
// the same operations in the same order whichever rows it is given with, so results are
// bit-identical for any batching, chunking and number of threads.

namespace godwit::cpu {

/// A Matrix is stored as panels of this many outputs, each [input][kPanel]. A packed one's panel
/// is a packed row in which every word, scale and factor is followed by those of the other outputs.
inline constexpr int kPanel = 16;
/// A SparseMatrix is stored as panels [input][kSparsePanel], so that an input takes whole cache
/// lines. In a packed one, each input has a packed row of that length, with Int8's codes made
/// signed.
inline constexpr int kSparsePanel = 64;

/// Rows of floats, padded so that whole panels of either kind may be written.
struct Rows {
  float* data = nullptr;
  std::ptrdiff_t stride = 0;

  float* operator[](std::ptrdiff_t row) const { return data + row * stride; }
  [[nodiscard]] Rows from(std::ptrdiff_t row, std::ptrdiff_t column = 0) const {
    return {(*this)[row] + column, stride};
  }
};

/// Some rows of a Product against some consecutive panels.
struct DenseBlock {
  Rows in;
  int rows = 0;
  int inputs = 0;
  const std::byte* panels = nullptr;
  int panel_count = 0;
  Encoding encoding = Encoding::F32;
  Rows out;
  Activation activation = Activation::None;
  bool accumulate = false;
  float* scratch = nullptr;  ///< For one packed panel, widened.
};

/// A row's non-zero inputs, in order.
struct Active {
  std::int32_t index;
  float value;
};

/// A list of Active is followed by this many entries that are only prefetched.
inline constexpr int kActiveLookAhead = 16;

/// One row of a Product against one panel of a SparseMatrix.
struct SparseBlock {
  const Active* active = nullptr;
  int count = 0;
  const std::byte* panel = nullptr;
  Encoding encoding = Encoding::F32;
  float* out = nullptr;
  Activation activation = Activation::None;
  bool accumulate = false;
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

  void (*dense)(const DenseBlock& block);
  void (*sparse)(const SparseBlock& block);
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
/// Null if this processor cannot run them.
const Kernels* avx2_kernels();

}  // namespace godwit::cpu
