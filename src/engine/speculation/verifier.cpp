#include "engine/speculation/verifier.hpp"

namespace godwit {

Verifier::Verifier(std::shared_ptr<Sequence> sequence, std::span<const TokenId> guesses,
                   const Settings& settings, ProposerStats& stats)
    : sequence_(std::move(sequence)),
      settings_(settings),
      stats_(&stats),
      start_(sequence_->slot.position),
      run_(sequence_->tokens().begin() + static_cast<std::ptrdiff_t>(start_),
           sequence_->tokens().end()),
      guesses_(static_cast<int>(guesses.size())) {
  run_.insert(run_.end(), guesses.begin(), guesses.end());
}

void Verifier::add_runs(Runtime& runtime, std::vector<Run>& runs, int first_output) {
  first_output_ = first_output;
  runtime.copy(sequence_->slot.index, settings_.backup);
  runs.push_back({sequence_->slot.index, run_, outputs()});
  if (settings_.advances_backup)
    runs.push_back({settings_.backup, std::span(run_).first(run_.size() - guesses_)});
}

void Verifier::start() {
  sequence_->slot.position += run_.size();
  sequence_->slot.logits = nullptr;
}

std::size_t Verifier::backup_position() const {
  return start_ + (settings_.advances_backup ? run_.size() - guesses_ : 0);
}

bool Verifier::wants_row() const { return accepted_ == generated_ && sequence_->generating(); }

void Verifier::add_samples(Readout& readout) {
  samples_ = 0;
  if (!wants_row() || sequence_->pending_matcher() != nullptr) return;
  const std::span ahead = sequence_->samples_row_by_row() ? guesses().first(0) : guesses();
  sequence_->add_samples(readout, first_output_ + generated_, ahead);
  samples_ = static_cast<int>(ahead.size()) + 1;
}

void Verifier::take(ScoredToken token, float share) {
  if (!wants_row()) return;
  // Should this token end the answer, the sequence must know how far the backup has read.
  sequence_->slot.position = backup_position();
  const bool accepted = generated_ < guesses_ && token.token == guesses()[generated_];
  sequence_->take_token(std::move(token), share);
  ++generated_;
  if (accepted) ++accepted_;
}

int Verifier::settle(Runtime& runtime) {
  stats_->proposed_tokens += guesses_;
  stats_->accepted_tokens += accepted_;
  sequence_->group().count_guesses(guesses_, accepted_);
  if (wants_row()) sequence_->rest_from_guessing();
  SlotState& slot = sequence_->slot;
  // An answer that has ended may have dropped tokens, or spelt its last ones anew.
  const std::span tokens = sequence_->tokens();
  const bool holds = tokens.size() > start_ + run_.size() &&
                     std::ranges::equal(run_, tokens.subspan(start_, run_.size()));
  if (holds) {
    slot.position = start_ + run_.size();
  } else {
    slot.position = backup_position();
    runtime.copy(settings_.backup, slot.index);
  }
  return generated_;
}

}  // namespace godwit
