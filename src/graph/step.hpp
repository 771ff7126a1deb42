#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "base/integer.hpp"

namespace godwit {

// GCC takes a scoped enumerator to shadow the type godwit::Tokens.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"
/// Which rows a buffer has.
enum class RowSet {
  Tokens,   ///< One for each token of the step.
  Outputs,  ///< One for each token whose logits are wanted.
  Slots,    ///< One for each run.
};
#pragma GCC diagnostic pop

/// Rounds a row count up the ladder 0, 1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256, 384, ...
int padded_rows(int rows);

/// Which of a program's operations a step runs.
struct Pass {
  int entry = 0;  ///< 0 is the model itself. The others follow the EntryPoint marks, in order.
  int tap = -1;   ///< If set, the step's result is this layer's output.

  auto operator<=>(const Pass&) const = default;
};

/// A class of steps: a bucket of row counts. A job prepared for a class serves every step that fits
/// it, because the assignment of rows to slots is data.
struct StepInfo {
  int decode_rows = 0;   ///< Rows of slots that advance by one token.
  int prefill_rows = 0;  ///< Rows of slots that advance by several.
  int output_rows = 0;
  Pass pass;

  /// The class of a step with exactly these counts.
  [[nodiscard]] StepInfo padded() const;
  [[nodiscard]] int token_rows() const { return decode_rows + prefill_rows; }

  auto operator<=>(const StepInfo&) const = default;
};

/// One token of a step. Devices read this layout as it is.
struct alignas(16) StepRow {
  static constexpr TokenId kSampled = -1;   ///< The slot's last sampled token.
  static constexpr TokenId kEmbedded = -2;  ///< The next row of Step::embeddings.

  TokenId token = 0;
  std::int32_t slot = 0;
  std::int32_t position = 0;  ///< Within its run.
  std::int32_t length = 0;    ///< Of its run.
};

/// A ragged batch: one run of consecutive rows per slot, with the decode rows (runs of length 1)
/// first.
struct Step {
  std::vector<StepRow> rows;
  std::vector<std::int32_t> runs;     ///< The first row of each run.
  std::vector<std::int32_t> outputs;  ///< The rows whose logits are wanted.
  std::vector<float> embeddings;
  int decode_rows = 0;
  Pass pass;

  [[nodiscard]] StepInfo info() const;
  [[nodiscard]] int count(RowSet set) const;
  /// The slot of each row.
  [[nodiscard]] std::vector<int> slots(RowSet set) const;
};

}  // namespace godwit
