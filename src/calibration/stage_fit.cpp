#include "calibration/stage_fit.hpp"

#include <algorithm>
#include <cmath>

namespace godwit {
namespace {

/// A channel that is silent in this text may not be in another, so each is given a share of the
/// typical energy. That is compared on the scale that the weights alone suggest.
std::vector<float> measured_factors(const Checkpoint& checkpoint, const ChannelSet& set,
                                    std::span<const Hessian* const> inputs) {
  constexpr float kShare = 0.25F;
  const std::vector<float> units = equalising_factors(checkpoint, set);
  std::vector<float> energies(units.size());
  for (const Hessian* hessian : inputs) {
    for (int i = 0; i < std::ssize(units); ++i)
      energies[i] += static_cast<float>(hessian->mean(i, i) / std::pow(units[i], 2));
  }
  std::vector<float> lively = energies;
  std::erase_if(lively, [](float energy) { return !(energy > 0); });
  std::ranges::sort(lively);
  const float least = lively.empty() ? 1 : kShare * lively[lively.size() / 2];
  for (std::size_t i = 0; i < units.size(); ++i)
    energies[i] = std::sqrt(energies[i] + least) * units[i];
  return equalising_factors(checkpoint, set, energies);
}

}  // namespace

StageFit::StageFit(const Checkpoint& checkpoint, const Stage& stage,
                   std::span<const FitTarget> targets, std::vector<ChannelSet> sets,
                   Activations& text, Checkpoint::Factors& factors, GemmPool& pool)
    : checkpoint_(checkpoint), factors_(factors), sets_(std::move(sets)) {
  std::vector<BufferId> buffers;
  std::vector<Hessian> hessians;
  std::vector<std::string> scaled_by;
  std::vector<std::string> tables;
  for (const FitTarget& target : targets) {
    const int channels =
        checkpoint.dimension(target.tensor, has_output_rows(target.tensor) ? 1 : 0);
    const BufferId input = stage.input_of(target.weight);
    const std::size_t place = std::ranges::find(buffers, input) - buffers.begin();
    inputs_[target.tensor] = place;
    if (!input) {
      tables.push_back(target.tensor);
    } else if (place == buffers.size()) {
      buffers.push_back(input);
      hessians.emplace_back(channels);
      scaled_by.push_back(scaling_of(sets_, target.tensor).columns.set);
    }
  }
  StageRunner(stage, stage.weights(), buffers, [&](std::span<const HostRows> rows) {
    Hessian::add(hessians, rows, pool);
  }).run(text);

  for (const ChannelSet& set : sets_) {
    if (factors.contains(set.name)) continue;
    std::vector<const Hessian*> own;
    for (std::size_t n = 0; n < hessians.size(); ++n) {
      if (scaled_by[n] == set.name) own.push_back(&hessians[n]);
    }
    factors[set.name] = measured_factors(checkpoint, set, own);
  }
  for (std::size_t n = 0; n < hessians.size(); ++n) {
    errors_.emplace_back(hessians[n],
                         scaled_by[n].empty() ? std::span<const float>() : factors.at(scaled_by[n]),
                         pool.threads);
  }
  for (const std::string& table : tables) {
    inputs_[table] = errors_.size();
    errors_.emplace_back(checkpoint.dimension(table, 1));
  }
}

FitProblem StageFit::problem(const FitTarget& target) const {
  const TensorView stored = checkpoint_.at(target.tensor).open();
  return {has_output_rows(target.tensor) ? stored : stored.transposed(),
          {scaling_of(sets_, target.tensor), factors_},
          &errors_[inputs_.at(target.tensor)]};
}

}  // namespace godwit
