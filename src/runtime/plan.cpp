#include "runtime/plan.hpp"

#include <algorithm>

namespace godwit {
namespace {

Share take(std::size_t pending, Outputs outputs, int& budget) {
  Share share;
  share.tokens = pending == 1 ? 1 : static_cast<int>(std::min<std::size_t>(pending, budget));
  if (pending > 1) budget -= share.tokens;
  share.finishes = pending > 0 && pending == static_cast<std::size_t>(share.tokens);
  if (outputs == Outputs::Full) share.outputs = share.tokens;
  if (outputs == Outputs::Last) share.outputs = share.finishes ? 1 : 0;
  return share;
}

}  // namespace

std::vector<Share> plan_step(const Input& input, int chunk_size) {
  std::vector<Share> shares;
  shares.reserve(input.sequences.size());
  for (const Sequence& sequence : input.sequences) {
    shares.push_back(take(sequence.tokens.size(), sequence.outputs, chunk_size));
  }
  return shares;
}

std::vector<StepInfo> predict_steps(const Input& input, std::span<const Share> last, int chunk_size,
                                    int steps) {
  std::vector<StepInfo> infos(steps);
  std::vector<int> budgets(steps, chunk_size);
  for (std::size_t i = 0; i < input.sequences.size(); ++i) {
    const Sequence& sequence = input.sequences[i];
    std::size_t pending = sequence.tokens.size();
    Share share = last[i];
    for (int step = 0; step < steps; ++step) {
      if (share.finishes && sequence.sampler) pending = 1;
      share = take(pending, sequence.outputs, budgets[step]);
      pending -= share.tokens;
      (share.tokens == 1 ? infos[step].decode_rows : infos[step].prompt_rows) += share.tokens;
      infos[step].output_rows += share.outputs;
    }
  }
  std::erase(infos, StepInfo{});
  for (StepInfo& info : infos) info = info.padded();
  return infos;
}

}  // namespace godwit
