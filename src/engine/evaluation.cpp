#include "engine/evaluation.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "base/thread_pool.hpp"
#include "runtime/runtime.hpp"

namespace godwit {
namespace {

/// The most rows of logits in a step, unless there are more slots.
constexpr int kTileRows = 1024;

double log_sum_exp(std::span<const float> logits) {
  const double largest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) {
    if (!std::isfinite(logit)) fail_on_overflow();
    sum += std::exp(logit - largest);
  }
  return largest + std::log(sum);
}

/// KL(p || q), given their logits.
double divergence(std::span<const float> p, std::span<const float> q) {
  const double p_total = log_sum_exp(p);
  const double q_total = log_sum_exp(q);
  double sum = 0;
  for (std::size_t token = 0; token < p.size(); ++token) {
    const double log_p = p[token] - p_total;
    sum += std::exp(log_p) * (log_p - (q[token] - q_total));
  }
  return sum;
}

/// A passage in a slot.
struct ActivePassage {
  Passage passage;
  std::size_t position = 0;  ///< Of the next token to read. The last one is never read.
  bool model_right = true;
  bool baseline_right = true;

  [[nodiscard]] bool done() const { return position + 1 >= passage.tokens.size(); }
};

class Evaluator {
 public:
  Evaluator(Runtime& runtime, Passages passages, const EvaluationOptions& options)
      : runtime_(runtime),
        baseline_(options.baseline),
        passages_(std::move(passages)),
        pool_(options.threads),
        active_(runtime.capacity().slots) {}

  /// Returns how many tokens it read, which is 0 at the end.
  std::int64_t step() {
    const std::vector<Run> runs = plan();
    if (runs.empty()) return 0;
    const Readout readout = readout_of(runs);
    const auto start = [&](Runtime& runtime) {
      StepJobPool::Lease job = runtime.begin(runs);
      job->finish(readout);
      return job;
    };
    const StepJobPool::Lease compared = baseline_ != nullptr ? start(*baseline_) : nullptr;
    const StepResult output = start(runtime_)->back();
    score(runs, output, totals_.model, &ActivePassage::model_right);
    if (compared) {
      const StepResult theirs = compared->back();
      score(runs, theirs, totals_.baseline, &ActivePassage::baseline_right);
      compare(theirs, output);
    }
    totals_.tokens += std::ssize(readout.queries);

    std::int64_t read = 0;
    for (const Run& run : runs) {
      ActivePassage& active = active_[run.slot];
      active.position += run.tokens.size();
      read += std::ssize(run.tokens);
      if (!active.done()) continue;
      ++totals_.passages;
      totals_.model.right_passages += active.model_right ? 1 : 0;
      totals_.baseline.right_passages += compared && active.baseline_right ? 1 : 0;
    }
    return read;
  }

  [[nodiscard]] const Evaluation& totals() const { return totals_; }

 private:
  /// Returns whether the slot has something to read.
  bool refill(int slot) {
    if (!active_[slot].done()) return true;
    std::optional<Passage> passage = passages_();
    if (!passage) return false;
    if (passage->context < 1 || passage->context >= passage->tokens.size()) {
      fail(ErrorCode::InvalidArgument,
           "a passage needs a token to read and one to predict, but has {} of context in {}",
           passage->context, passage->tokens.size());
    }
    for (const TokenId token : passage->tokens) check_token(runtime_.program(), token);
    active_[slot] = {std::move(*passage)};
    runtime_.init(slot);
    if (baseline_ != nullptr) baseline_->init(slot);
    return true;
  }

  /// A device runs the slots' recurrences in parallel, so no passage asks for more than twice an
  /// even share of the step.
  std::vector<Run> plan() {
    std::vector<int> slots;
    for (int slot = 0; slot < std::ssize(active_); ++slot) {
      if (refill(slot)) slots.push_back(slot);
    }
    const int chunk_size = runtime_.capacity().chunk_size;
    std::vector<Demand> demands;
    for (const int slot : slots) {
      const auto& [tokens, context] = active_[slot].passage;
      const std::size_t next = active_[slot].position + 1;
      const bool predicting = next >= context;
      const std::size_t budget = predicting ? std::min(chunk_size, kTileRows) : chunk_size;
      demands.push_back({std::min((predicting ? tokens.size() : context) - next,
                                  ceil_div(2 * budget, slots.size())),
                         predicting});
    }
    const std::vector<int> shares = plan_step(demands, {chunk_size, chunk_size, kTileRows});
    std::vector<Run> runs;
    for (std::size_t i = 0; i < slots.size(); ++i) {
      if (shares[i] == 0) continue;
      const ActivePassage& active = active_[slots[i]];
      runs.push_back({slots[i],
                      std::span(active.passage.tokens).subspan(active.position, shares[i]),
                      demands[i].all_logits ? shares[i] : 0});
    }
    std::ranges::stable_partition(runs, [](const Run& run) { return run.tokens.size() == 1; });
    return runs;
  }

  /// The token that a run's row predicts.
  [[nodiscard]] TokenId target(const Run& run, int row) const {
    const ActivePassage& active = active_[run.slot];
    return active.passage.tokens[active.position + row + 1];
  }

  [[nodiscard]] Readout readout_of(std::span<const Run> runs) const {
    Readout readout{.scores = baseline_ != nullptr ? Scores::Logits : Scores::None};
    for (const Run& run : runs) {
      for (int row = 0; row < run.outputs; ++row) {
        const auto output = static_cast<std::int32_t>(readout.queries.size());
        readout.queries.push_back({.output = output, .token = target(run, row), .alternatives = 1});
        readout.score_rows.push_back(output);
      }
    }
    return readout;
  }

  void score(std::span<const Run> runs, const StepResult& output, Fit& fit,
             bool ActivePassage::* right) {
    std::size_t probe = 0;
    for (const Run& run : runs) {
      for (int row = 0; row < run.outputs; ++row, ++probe) {
        if (!std::isfinite(output.log_probs[probe])) fail_on_overflow();
        fit.loss -= output.log_probs[probe];
        active_[run.slot].*right &= output.alternatives[probe].token == target(run, row);
      }
    }
  }

  void compare(const StepResult& theirs, const StepResult& ours) {
    const std::size_t size = runtime_.program().vocabulary_size();
    std::vector<double> divergences(ours.log_probs.size());
    pool_.run(std::ssize(divergences), [&](std::int64_t row, int) {
      divergences[row] = divergence(std::span(theirs.scores).subspan(row * size, size),
                                    std::span(ours.scores).subspan(row * size, size));
    });
    // In order, so that the sum does not depend on the threads.
    for (std::size_t row = 0; row < divergences.size(); ++row) {
      totals_.divergence += divergences[row];
      totals_.equal_top_tokens +=
          theirs.alternatives[row].token == ours.alternatives[row].token ? 1 : 0;
    }
  }

  Runtime& runtime_;
  Runtime* baseline_;
  Passages passages_;
  ThreadPool pool_;
  std::vector<ActivePassage> active_;  ///< By slot.
  Evaluation totals_;
};

void check_comparable(const Runtime& model, const Runtime& baseline) {
  if (!model.program().logits || !baseline.program().logits) refuse_embedder();
  const auto sizes = [](const Runtime& runtime) {
    return fmt::format("{} token ids, {} slots and chunks of {}",
                       runtime.program().vocabulary_size(), runtime.capacity().slots,
                       runtime.capacity().chunk_size);
  };
  if (&model == &baseline) {
    fail(ErrorCode::InvalidArgument, "the baseline needs a runtime of its own");
  }
  if (sizes(model) != sizes(baseline)) {
    fail(ErrorCode::InvalidArgument,
         "the model has {}, but its baseline has {}. Compare models that agree in these.",
         sizes(model), sizes(baseline));
  }
}

}  // namespace

Evaluation evaluate(Runtime& runtime, Passages passages, const EvaluationOptions& options) {
  if (options.baseline != nullptr) check_comparable(runtime, *options.baseline);
  Evaluator evaluator(runtime, std::move(passages), options);
  std::int64_t total = 0;
  while (const std::int64_t read = evaluator.step()) {
    total += read;
    if (options.progress) options.progress(total);
  }
  return evaluator.totals();
}

}  // namespace godwit
