#include "engine/speed.hpp"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <utility>

#include <fmt/core.h>

#include "base/ascii.hpp"
#include "base/random.hpp"
#include "runtime/pipelined_runtime.hpp"

namespace godwit {
namespace {

class CellRunner {
 public:
  CellRunner(const LoadedModel& model, const Cell& cell, const StepBudget& budget)
      : cell_(cell),
        budget_(budget),
        runtime_(model, {cell.batch, budget.prefill}),
        ids_(model.definition.info.vocabulary) {
    input_.scores = Scores::None;
    for (int slot = 0; slot < cell.batch; ++slot)
      input_.sequences.push_back({.slot = slot, .sampler = Sampler{}});
    Random random(1);
    std::iota(ids_.begin(), ids_.end(), 0);
    for (std::size_t i = ids_.size(); i > 1; --i) std::swap(ids_[i - 1], ids_[random.next() % i]);
  }

  CellSpeed run_for(double seconds) {
    const auto start = std::chrono::steady_clock::now();
    const auto elapsed = [&] {
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    };
    std::int64_t tokens = 0;
    std::optional<PendingStep> last;
    do {
      for (SlotInput& sequence : input_.sequences) {
        for (int n = 0; n < cell_.tokens; ++n)
          sequence.tokens.emplace_back(ids_[next_id_++ % ids_.size()]);
      }
      while (!input_.exhausted()) collect(std::exchange(last, runtime_.submit(input_, budget_)));
      tokens += std::int64_t{cell_.batch} * cell_.tokens;
    } while (elapsed() < seconds);
    collect(std::move(last));
    return {tokens, elapsed()};
  }

 private:
  static void collect(std::optional<PendingStep> step) {
    if (!step) return;
    const StepOutput output = std::move(*step).get();
    for (const StepOutput::Entry& entry : output.entries) {
      if (entry.token == kNoToken) fail_on_overflow();
    }
  }

  Cell cell_;
  StepBudget budget_;
  PipelinedRuntime runtime_;
  Input input_;
  std::vector<TokenId> ids_;  ///< The vocabulary, shuffled.
  std::size_t next_id_ = 0;
};

}  // namespace

std::optional<Cell> Cell::parse(std::string_view text) {
  const std::size_t cross = text.find_first_of("xX");
  if (cross == std::string_view::npos) return std::nullopt;
  const auto batch = parse_within(text.substr(0, cross), 1, Capacity::kMost);
  const auto tokens =
      batch ? parse_within(text.substr(cross + 1), 1, (1 << 24) / *batch) : std::nullopt;
  if (!tokens) return std::nullopt;
  return Cell{*batch, *tokens};
}

std::string Cell::name() const { return fmt::format("{}x{}", batch, tokens); }

CellSpeed measure_speed(const LoadedModel& model, const Cell& cell, const StepBudget& budget,
                        double seconds) {
  CellRunner runner(model, cell, budget);
  // The first round prepares the jobs, however long that takes; the rest lets clocks settle.
  if (runner.run_for(0).seconds < seconds) runner.run_for(seconds / 8);
  return runner.run_for(seconds);
}

}  // namespace godwit
