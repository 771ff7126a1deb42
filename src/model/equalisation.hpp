#pragma once

#include <span>
#include <string>
#include <vector>

#include "model/checkpoint.hpp"

// A block's weights share one scale, so a channel with large activations and small weights, or the
// reverse, ruins its block. Equalisation, as in SmoothQuant, divides such a channel by a factor
// where it is written and multiplies the weights that read it by as much. The factors are powers of
// two, so the model's function is exactly the same.

namespace godwit {

/// Channels that can be scaled without changing the model or its state.
struct ChannelSet {
  std::string name;  ///< As in "blocks.3.ffn.input".
  int layer = 0;
  std::vector<std::string> readers;  ///< The matrices whose inputs they are.
  /// The tensors whose outputs they are. If there are none, the token shift applies the factors.
  std::vector<std::string> writers;
  std::vector<std::string> buffers;  ///< Those that hold the channels.
  std::string norm;                  ///< The norm that sets their magnitudes, if one does.
  bool squared = false;              ///< Whether they are the squares of the writers' outputs.
};

/// Those of a layer, or with `head`, those after the last.
std::vector<ChannelSet> channel_sets(const Checkpoint& checkpoint, int layer, bool head);

/// A power of a set's factors.
struct Scaling {
  std::string set;  ///< Empty for ones.
  float power = 1;
};

/// What multiplies each row and each column of a matrix. A vector is one row.
struct MatrixScaling {
  Scaling rows;
  Scaling columns;

  [[nodiscard]] MatrixScaling transposed() const { return {columns, rows}; }
};

/// For a tensor with a row for each output, whatever its orientation in the checkpoint.
MatrixScaling scaling_of(std::span<const ChannelSet> sets, std::string_view tensor);
/// Whether a checkpoint holds this matrix with a row for each output. Low-rank factors differ.
inline bool has_output_rows(std::string_view tensor) { return tensor.ends_with(".weight"); }

/// A MatrixScaling with its factors looked up.
class ScalingFactors {
 public:
  ScalingFactors(const MatrixScaling& scaling, const Checkpoint::Factors& factors);

  [[nodiscard]] bool empty() const { return rows_.empty() && columns_.empty(); }
  /// These take the start of one row, or all of it.
  void apply(std::int64_t row, std::span<float> values) const;
  void undo(std::int64_t row, std::span<float> values) const;

 private:
  std::vector<float> rows_;
  std::vector<float> columns_;
};

/// Balances each channel's magnitude against its readers'. `magnitudes` are the channels' root mean
/// squares. If there are none, they are estimated from the weights.
std::vector<float> equalising_factors(const Checkpoint& checkpoint, const ChannelSet& set,
                                      std::span<const float> magnitudes = {});

/// Whether it is a power of two that equalising_factors() could give.
bool is_equalising_factor(float factor, const ChannelSet& set);

}  // namespace godwit
