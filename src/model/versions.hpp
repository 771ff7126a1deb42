#pragma once

#include <string>
#include <vector>

#include "model/builder.hpp"

// Each version's file detects its own sizes, and emits one layer's time mix and channel mix. The
// rest of the forward pass is shared, and is in definition.cpp.

namespace godwit {

inline constexpr float kLayerNormEpsilon = 1e-5F;
inline constexpr float kGroupNormEpsilon = 64e-5F;

/// One layer, as its version's file sees it.
struct Layer {
  ModelBuilder& model;
  const ModelInfo& info;
  int index = 0;
  BufferId x;  ///< The residual stream.
  /// Unset where the previous token counts as zeros.
  StateId att_shift;
  StateId ffn_shift;
  std::vector<StateId> recurrence;  ///< The parts that Version::recurrence names.

  /// How a stored amount weighs the two tokens of a shift.
  enum class Toward { Previous, Current };

  /// Emits the norm, the token shift and one mix for each letter, whose amount is the vector
  /// `prefix + letter`. The prefix starts with "att." or "ffn.". If `unmixed` is set, it gets the
  /// norm's own output.
  std::vector<BufferId> shift_and_mix(const std::string& prefix, std::string_view letters,
                                      Toward toward, BufferId unmixed = {}) const;
  /// att.<out> = activation(att.<matrix> · in)
  BufferId linear(BufferId in, const std::string& matrix, const std::string& out,
                  Activation activation = Activation::None) const;
  /// att.<out> = activation(in ∘ att.<stem>1) ∘ att.<stem>2, with `between` reached in the middle.
  BufferId low_rank(BufferId in, const std::string& stem, const std::string& out, int rank,
                    Activation activation, std::initializer_list<HookPoint> between = {}) const;
  /// The scan of v5 and v6, its group norm, and the gate if there is one.
  BufferId scan_and_gate(Scan6 scan, BufferId gate) const;
  /// With a second input, the block has a receptance. `op` may bring a gain.
  void feed_forward(const std::vector<BufferId>& inputs, FeedForward op = {}) const;
};

struct Version {
  /// Fills in the head size and the ranks.
  void (*measure)(const Checkpoint& checkpoint, ModelInfo& info);
  /// Declares the state of the recurrence.
  std::vector<StateId> (*recurrence)(ModelBuilder& model, const ModelInfo& info);
  /// Returns the input of the output matmul.
  BufferId (*time_mix)(const Layer& layer);
  void (*channel_mix)(const Layer& layer);
};

extern const Version kV4, kV5, kV6, kV7, kV7a;

/// Emits the time mix and the channel mix of a layer whose states are set.
void emit_layer(const Version& version, const Layer& layer);

/// The recurrence of v5 to v7: a matrix for each head.
std::vector<StateId> matrix_state(ModelBuilder& model, const ModelInfo& info);
/// The channel mix of v4 and v5.
void early_channel_mix(const Layer& layer);
/// The head size, from a tensor whose first dimension counts the heads.
int head_size_from(const Checkpoint& checkpoint, const std::string& tensor, int width);

}  // namespace godwit
