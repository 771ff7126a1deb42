#pragma once

#include <map>

#include "calibration/gptq.hpp"
#include "calibration/stage.hpp"

namespace godwit {

/// A matrix that calibration may quantise.
struct FitTarget {
  std::string tensor;
  WeightId weight;
  int layer = 0;  ///< As a Stage counts them.
};

/// What a stage's matrices are fitted to: the statistics of their inputs on some text.
class StageFit {
 public:
  /// Takes `text` through the stage. The stage's channel sets that `factors` lacks are added.
  StageFit(const Checkpoint& checkpoint, const Stage& stage, std::span<const FitTarget> targets,
           std::vector<ChannelSet> sets, Activations& text, Checkpoint::Factors& factors,
           GemmPool& pool);

  /// Valid as long as this object.
  [[nodiscard]] FitProblem problem(const FitTarget& target) const;

 private:
  const Checkpoint& checkpoint_;
  const Checkpoint::Factors& factors_;
  std::vector<ChannelSet> sets_;
  std::vector<ErrorModel> errors_;
  std::map<std::string, std::size_t> inputs_;  ///< Each tensor's place in `errors_`.
};

}  // namespace godwit
