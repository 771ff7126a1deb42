#include "engine/evaluation.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "base/thread_pool.hpp"
#include "runtime/runtime.hpp"

namespace godwit {
namespace {

/// The probabilities that a row of logits stands for.
class Distribution {
 public:
  explicit Distribution(std::span<const float> logits)
      : logits_(logits),
        top_(static_cast<TokenId>(std::ranges::max_element(logits) - logits.begin())) {
    const double largest = logits[top_];
    double sum = 0;
    for (const float logit : logits) {
      if (!std::isfinite(logit)) fail_on_overflow();
      sum += std::exp(logit - largest);
    }
    log_sum_ = largest + std::log(sum);
  }

  [[nodiscard]] TokenId top() const { return top_; }
  [[nodiscard]] double log_probability(std::size_t token) const {
    return logits_[token] - log_sum_;
  }

  [[nodiscard]] double divergence_to(const Distribution& other) const {
    double sum = 0;
    for (std::size_t token = 0; token < logits_.size(); ++token) {
      sum += std::exp(log_probability(token)) *
             (log_probability(token) - other.log_probability(token));
    }
    return sum;
  }

 private:
  std::span<const float> logits_;
  TokenId top_;
  double log_sum_ = 0;
};

/// A passage in a slot.
struct Reading {
  Passage passage;
  std::size_t position = 0;  ///< Of the next token to read. The last one is never read.
  bool model_right = true;
  bool baseline_right = true;

  [[nodiscard]] bool done() const { return position + 1 >= passage.tokens.size(); }
};

/// One predicted token, by its row of a step's output.
struct Prediction {
  Reading* reading = nullptr;
  TokenId target = 0;

  struct Guess {
    TokenId top = 0;
    double loss = 0;
  };
  Guess model;
  Guess baseline;
  double divergence = 0;
};

class Evaluator {
 public:
  Evaluator(Runtime& runtime, Passages passages, const EvaluationOptions& options)
      : runtime_(runtime),
        baseline_(options.baseline),
        passages_(std::move(passages)),
        pool_(options.threads),
        readings_(runtime.capacity().slots) {}

  /// Returns how many tokens it read, which is 0 at the end.
  std::int64_t step() {
    Input input = plan();
    if (input.exhausted()) return 0;
    std::optional<PendingStep> compared;
    if (baseline_ != nullptr) {
      Input same = input;
      compared = baseline_->submit(same);
    }
    const StepOutput output = runtime_.infer(input);
    record(output, compared ? std::move(*compared).get() : StepOutput{});

    std::int64_t read = 0;
    for (std::size_t slot = 0; slot < readings_.size(); ++slot) {
      const int consumed = output.entries[slot].consumed;
      Reading& reading = readings_[slot];
      reading.position += consumed;
      read += consumed;
      if (consumed == 0 || !reading.done()) continue;
      ++totals_.passages;
      totals_.model.right_passages += reading.model_right ? 1 : 0;
      totals_.baseline.right_passages += compared && reading.baseline_right ? 1 : 0;
    }
    return read;
  }

  [[nodiscard]] const Evaluation& totals() const { return totals_; }

 private:
  /// Returns whether the slot has something to read.
  bool refill(int slot) {
    if (!readings_[slot].done()) return true;
    std::optional<Passage> passage = passages_();
    if (!passage) return false;
    if (passage->context < 1 || passage->context >= passage->tokens.size()) {
      fail(ErrorCode::InvalidArgument,
           "a passage needs a token to read and one to predict, but has {} of context in {}",
           passage->context, passage->tokens.size());
    }
    readings_[slot] = {std::move(*passage)};
    runtime_.init(slot);
    if (baseline_ != nullptr) baseline_->init(slot);
    return true;
  }

  /// Shares a step's tokens evenly, since a device runs the slots' recurrences side by side.
  Input plan() {
    Input input;
    int waiting = 0;
    for (int slot = 0; slot < std::ssize(readings_); ++slot) {
      input.sequences.push_back({slot});
      waiting += refill(slot) ? 1 : 0;
    }
    int budget = runtime_.capacity().chunk_size;
    for (Sequence& sequence : input.sequences) {
      const Reading& reading = readings_[sequence.slot];
      if (reading.done()) continue;
      const auto& [tokens, context] = reading.passage;
      const bool predicting = reading.position + 1 >= context;
      const std::size_t left = (predicting ? tokens.size() : context) - 1 - reading.position;
      const auto share = std::min<std::size_t>(left, std::max(1, budget / waiting--));
      const auto taken = std::span(tokens).subspan(reading.position, share);
      sequence.tokens.assign(taken.begin(), taken.end());
      sequence.outputs = predicting ? Outputs::Full : Outputs::None;
      budget -= static_cast<int>(share);
    }
    return input;
  }

  void record(const StepOutput& output, const StepOutput& compared) {
    const std::size_t size = output.row_size;
    std::vector<Prediction> predictions(output.all_scores.size() / size);
    for (std::size_t slot = 0; slot < readings_.size(); ++slot) {
      Reading& reading = readings_[slot];
      const StepOutput::Entry& entry = output.entries[slot];
      for (int row = 0; row < entry.rows; ++row) {
        const TokenId target = reading.passage.tokens[reading.position + row + 1];
        check_token(runtime_.program(), target);
        predictions[entry.first_row + row] = {&reading, target};
      }
    }

    pool_.run(std::ssize(predictions), [&](std::int64_t row, int) {
      Prediction& prediction = predictions[row];
      const Distribution ours(std::span(output.all_scores).subspan(row * size, size));
      prediction.model = {ours.top(), -ours.log_probability(prediction.target)};
      if (baseline_ == nullptr) return;
      const Distribution theirs(std::span(compared.all_scores).subspan(row * size, size));
      prediction.baseline = {theirs.top(), -theirs.log_probability(prediction.target)};
      prediction.divergence = theirs.divergence_to(ours);
    });

    // In order, so that the sums do not depend on the threads.
    for (const Prediction& prediction : predictions) {
      ++totals_.tokens;
      totals_.model.loss += prediction.model.loss;
      prediction.reading->model_right &= prediction.model.top == prediction.target;
      if (baseline_ == nullptr) continue;
      totals_.baseline.loss += prediction.baseline.loss;
      prediction.reading->baseline_right &= prediction.baseline.top == prediction.target;
      totals_.divergence += prediction.divergence;
      totals_.equal_top_tokens += prediction.model.top == prediction.baseline.top ? 1 : 0;
    }
  }

  Runtime& runtime_;
  Runtime* baseline_;
  Passages passages_;
  ThreadPool pool_;
  std::vector<Reading> readings_;  ///< By slot.
  Evaluation totals_;
};

void check_comparable(const Runtime& model, const Runtime& baseline) {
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
