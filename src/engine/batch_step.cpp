#include "engine/batch_step.hpp"

namespace godwit {

/// Takes a step's output in the order in which it was asked for.
class BatchStep::OutputReader {
 public:
  OutputReader(StepResult output, std::size_t row_size, std::size_t sum_size = 0)
      : output_(std::move(output)), row_size_(row_size), sum_size_(sum_size) {}

  ScoredToken log_prob(TokenId token, int alternatives) {
    const auto first = output_.alternatives.begin() + alternatives_;
    alternatives_ += alternatives;
    return {token, output_.log_probs[queries_++], {first, first + alternatives}};
  }
  std::span<const float> row() {
    return std::span(output_.scores).subspan(rows_++ * row_size_, row_size_);
  }
  std::span<const double> sum() {
    return std::span(output_.sums).subspan(sums_++ * sum_size_, sum_size_);
  }
  /// A sampled token with any log-probabilities, and its share.
  std::pair<ScoredToken, float> sample(const Sequence& sequence) {
    const std::optional<int> alternatives = sequence.request().alternatives;
    const TokenId token = output_.tokens[samples_];
    return {alternatives ? log_prob(token, *alternatives) : ScoredToken{token},
            output_.shares[samples_++]};
  }

 private:
  StepResult output_;
  std::size_t row_size_, sum_size_;
  std::size_t queries_ = 0, rows_ = 0, sums_ = 0, samples_ = 0;
  std::ptrdiff_t alternatives_ = 0;
};

BatchStep::BatchStep(Runtime& runtime, const Sequences& sequences, StepBudget budget,
                     bool look_ahead, std::vector<Verifier> verifiers)
    : runtime_(runtime), verifiers_(std::move(verifiers)) {
  const int jobs = runtime_.prepared_jobs();
  for (plan(sequences, budget, look_ahead); !runs_.empty() && !job_;) {
    try {
      job_ = runtime_.begin(runs_, pass_);
    } catch (const NoRoomForStep&) {
      make_room(budget);
      plan(sequences, budget, look_ahead);
    }
  }
  report_.prepared_job = runtime_.prepared_jobs() != jobs;
  report_.verifies = !verifiers_.empty();
  for (const Run& run : runs_) {
    const int rows = std::max(static_cast<int>(run.tokens.size()), 1);
    (rows == 1 ? report_.single_rows : report_.other_rows) += rows;
  }
  for (Verifier& verifier : verifiers_) verifier.start();
  for (const Entry& entry : entries_) {
    SlotState& slot = entry.sequence->slot;
    const SequenceGroup& group = entry.sequence->group();
    if (slot.position < group.prompt().size()) {
      const std::size_t end = std::min(slot.position + entry.tokens, group.prompt().size());
      prompt_tokens_ += static_cast<std::int64_t>(end - slot.position);
      group.channel->note_prefilled(end);
    }
    slot.position += entry.tokens;
    slot.logits = nullptr;
  }
}

void BatchStep::make_room(StepBudget& budget) {
  if (!verifiers_.empty()) {
    for (const Run& run : runs_) report_.refused_rows += static_cast<int>(run.tokens.size());
    return verifiers_.clear();
  }
  int prefill = 0;
  for (const Entry& entry : entries_) prefill += entry.tokens > 1 ? entry.tokens : 0;
  if (prefill > Runtime::kSmallestChunk) {
    const int half = std::max(padded_rows(prefill) / 2, Runtime::kSmallestChunk);
    for (int* part : {&budget.prefill, &budget.prefill_beside_decode, &budget.prefill_with_logits})
      *part = std::min(*part, half);
    report_.cramped = budget;
    return;
  }
  if (prefill == 0 && entries_.size() > 1) {
    budget.decode = padded_rows(static_cast<int>(entries_.size())) / 2;
    report_.cramped = budget;
    return;
  }
  // Fail the request with the largest share of the step, or of equal ones the newest, and go on
  // with the rest.
  const auto size = [](const Entry& entry) { return entry.tokens + entry.outputs; };
  std::ranges::max_element(entries_.rbegin(), entries_.rend(), {}, size)
      ->sequence->group()
      .fail(std::current_exception());
  report_.cramped = budget;
}

void BatchStep::plan(const Sequences& sequences, const StepBudget& budget, bool look_ahead) {
  runs_.clear();
  entries_.clear();
  rows_ = outputs_ = 0;
  std::optional<int> tap;
  std::vector<Demand> demands;
  demands.reserve(sequences.size());
  for (const std::shared_ptr<Sequence>& sequence : sequences) {
    const bool guesses = std::ranges::count(verifiers_, sequence, &Verifier::sequence) > 0;
    demands.push_back(guesses ? Demand{} : sequence->demand(look_ahead));
    // A step taps one layer, which the first in line chooses.
    if (const auto& plan = sequence->request().embedding; plan && demands.back().tokens > 0) {
      if (!tap) tap = plan->tap;
      if (plan->tap != *tap) demands.back() = {};
    }
  }
  pass_ = {.tap = tap.value_or(-1)};
  const std::vector<int> shares = plan_step(demands, budget);

  for (const bool single : {true, false}) {
    for (std::size_t i = 0; i < sequences.size(); ++i) {
      if (shares[i] > 0 && (shares[i] == 1) == single)
        add_run(sequences[i], shares[i], demands[i].all_logits);
    }
  }
  for (Verifier& verifier : verifiers_) {
    verifier.add_runs(runtime_, runs_, outputs_);
    outputs_ += verifier.outputs();
  }
}

void BatchStep::add_run(const std::shared_ptr<Sequence>& sequence, int tokens, bool all_logits) {
  const std::span pending = sequence->tokens().subspan(sequence->slot.position);
  const bool last = std::ssize(pending) <= tokens;
  const int outputs = all_logits ? tokens : (last && sequence->needs_logits() ? 1 : 0);
  runs_.push_back(
      {sequence->slot.index, pending.empty() ? pending : pending.first(tokens), outputs});
  entries_.push_back({sequence, tokens, rows_, outputs_, outputs});
  rows_ += tokens;
  outputs_ += outputs;
}

void BatchStep::await_matchers(MatcherWorkers& workers, Clock::time_point deadline) const {
  for (const Entry& entry : entries_) {
    const GrammarMatcher* matcher = entry.sequence->pending_matcher();
    if (matcher != nullptr && entry.outputs > 0) workers.wait(*matcher, deadline);
  }
}

void BatchStep::ask(Entry& entry, Readout& readout) {
  Sequence& sequence = *entry.sequence;
  if (sequence.finished() || !sequence.slot.loaded) return;
  if (sequence.request().embedding)
    entry.pools = sequence.add_pools(readout, entry.first_row, entry.tokens);
  if (entry.outputs == 0) return;
  const std::size_t queries_before = readout.queries.size();
  entry.first_scored = sequence.reusable_tokens() + 1;
  sequence.add_log_prob_queries(readout, entry.first_output, entry.outputs);
  entry.queries = static_cast<int>(readout.queries.size() - queries_before);

  if (sequence.slot.position != sequence.tokens().size() || !sequence.needs_logits()) return;

  const int last = entry.first_output + entry.outputs - 1;
  entry.samples = sequence.can_sample();
  if (entry.samples) sequence.add_sample(readout, last);
  // Keep a prompt's last logits for its other sequences and for the prefix cache.
  if (!entry.samples || sequence.generated() == 0) {
    sequence.slot.logits = entry.kept = std::make_shared<std::vector<float>>();
    readout.score_rows.push_back(last);
  }
}

bool BatchStep::ask_verifiers(Readout& readout) {
  const std::size_t before = readout.samples.size();
  for (Verifier& verifier : verifiers_) verifier.add_samples(readout);
  return readout.samples.size() > before;
}

void BatchStep::finish(const Sequences& sequences, Readout& readout) {
  readout.clear();
  for (Entry& entry : entries_) ask(entry, readout);
  for (const std::shared_ptr<Sequence>& sequence : sequences) {
    const PendingLogits& logits = sequence->slot.logits;
    if (!logits || logits->empty() || !sequence->can_sample() || sequence->paused()) continue;
    sequence->add_sample(readout, outputs_ + static_cast<int>(readout.supplied.size()));
    readout.supplied.push_back(logits);
    entries_.push_back({.sequence = sequence, .forward = false, .samples = true});
  }
  if (entries_.empty() && verifiers_.empty()) return;
  ask_verifiers(readout);

  if (!job_) job_ = runtime_.begin({});
  readout.scores = readout.score_rows.empty() ? Scores::None : Scores::Logits;
  job_->finish(readout);
  for (const Entry& entry : entries_) ++entry.sequence->steps_in_flight;
}

void BatchStep::take_snapshots(PrefixReuse& reuse) const {
  for (const Entry& entry : entries_) {
    Sequence& sequence = *entry.sequence;
    const SlotState& slot = sequence.slot;
    if (entry.forward && slot.loaded && slot.position <= sequence.group().prompt().size() &&
        slot.cuts.contains(slot.position))
      sequence.group().guard([&] { reuse.take_snapshot(sequence); });
  }
}

void BatchStep::take_verified(OutputReader& output) {
  for (Verifier& verifier : verifiers_) {
    Sequence& sequence = *verifier.sequence();
    for (int row = 0; row < verifier.samples(); ++row) {
      std::pair sample = output.sample(sequence);
      sequence.group().guard([&] { verifier.take(std::move(sample.first), sample.second); });
    }
  }
}

void BatchStep::verify_row_by_row(Readout& readout, MatcherWorkers& workers) {
  const Clock::time_point start = Clock::now();
  for (;; ++report_.rounds) {
    for (const Verifier& verifier : verifiers_) {
      Sequence& sequence = *verifier.sequence();
      if (!verifier.wants_row() || sequence.pending_matcher() == nullptr) continue;
      workers.wait(*sequence.pending_matcher(), start + verifier.patience());
      sequence.group().guard([&] { sequence.poll(); });
    }
    readout.clear();
    if (!ask_verifiers(readout)) break;
    job_->finish(readout);
    OutputReader output(job_->back(), 0);
    take_verified(output);
  }
  report_.round_time = Clock::now() - start;
}

int BatchStep::record(Readout& readout, MatcherWorkers& workers) {
  const Program& program = runtime_.program();
  OutputReader output(job_ ? job_->back() : StepResult{}, program.vocabulary_size(),
                      program[program.hidden].width);
  int generated = 0;
  for (const Entry& entry : entries_) {
    Sequence& sequence = *entry.sequence;
    --sequence.steps_in_flight;
    // A finished sequence's output is still taken, since the results after it belong to others.
    const auto give = [&](const auto& action) {
      if (!sequence.finished()) sequence.group().guard(action);
    };
    const std::optional<int> alternatives = sequence.request().alternatives;
    for (int i = 0; i < entry.queries; ++i) {
      ScoredToken token =
          output.log_prob(sequence.tokens()[entry.first_scored + i], alternatives.value_or(0));
      give([&] { sequence.take_score(std::move(token)); });
    }
    for (int i = 0; i < entry.pools; ++i) sequence.take_sum(output.sum());
    if (entry.kept) {
      const std::span row = output.row();
      entry.kept->assign(row.begin(), row.end());
    }
    if (!entry.samples) continue;
    std::pair sample = output.sample(sequence);
    give([&] {
      sequence.take_token(std::move(sample.first), sample.second);
      ++generated;
    });
  }
  if (!verifiers_.empty()) {
    take_verified(output);
    verify_row_by_row(readout, workers);
    for (Verifier& verifier : verifiers_) generated += verifier.settle(runtime_);
  }
  job_.reset();
  entry_steps_.record();
  return generated;
}

}  // namespace godwit
