#include "engine/track.hpp"

#include <cmath>

#include "base/error.hpp"
#include "runtime/runtime.hpp"

namespace godwit {
namespace {

bool pools_rows(const Order& order) {
  return order.embedding && order.embedding->pooling == EmbeddingOptions::Pooling::Mean;
}

void check_finite(std::span<const float> values) {
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
    fail_on_overflow();
}

[[noreturn]] void fail_to_draw(const Order& order) {
  const auto bans = [](const auto& entry) { return std::isinf(entry.second); };
  if (!order.constraint && !std::ranges::any_of(order.sampling.bias, bans)) fail_on_overflow();
  fail(ErrorCode::InvalidArgument,
       "no token could be drawn: the bias bans, or the constraint rules out, every one of the "
       "model's. Allow more; if many are allowed, the model's numbers overflowed.");
}

}  // namespace

Track::Track(std::shared_ptr<Task> task, const LanguageModel& language, GuideWorkers& workers)
    : task_(std::move(task)),
      language_(language),
      workers_(workers),
      answer_(task_->admit()),
      tokens_(task_->prompt()),
      owes_scores_(order().score_prompt || !order().candidates.empty()),
      sampler_(order().sampling, *order().sampling.seed, answer_),
      reply_(order().rules) {
  if (!order().candidates.empty()) {
    const Tokens& candidate = order().candidates[answer_];
    next_scored_ = tokens_.size();
    tokens_.insert(tokens_.end(), candidate.begin(), candidate.end());
    scored_end_ = tokens_.size();
  } else if (order().score_prompt && answer_ == 0 && !tokens_.empty()) {
    next_scored_ = 1;
    scored_end_ = tokens_.size();
  }

  if (order().max_tokens == 0) {
    phase_ = Phase::Reading;
    if (order().candidates.empty() && !order().embedding) reason_ = FinishReason::Length;
  } else if (order().constraint) {
    guide_ = std::make_shared<Guide>();
    guide_->constraint = order().constraint;
    guided_ = false;
    workers_.advance(guide_, std::nullopt);
  }
}

std::size_t Track::skippable() const {
  if (pools_rows(order())) return 0;
  return next_scored_ < scored_end_ ? next_scored_ - 1 : tokens_.size();
}

bool Track::needs_logits() const {
  // An answer that was cut short can be taken up again.
  return phase_ == Phase::Drawing || reason_ == FinishReason::Length ||
         (order().embedding && !pools_rows(order()));
}

Demand Track::demand(bool look_ahead) const {
  if (over() || paused() || seat.leader) return {};
  if (drawing_) return {look_ahead && drawn_ + 1 < order().max_tokens ? 1U : 0U};
  if (phase_ == Phase::Drawing && drawn_ == order().max_tokens) return {};
  std::size_t end = tokens_.size();
  if (const auto cut = seat.cuts.upper_bound(seat.position); cut != seat.cuts.end())
    end = std::min(end, *cut);
  return {end - seat.position, seat.position >= skippable()};
}

bool Track::can_draw() const {
  return !over() && phase_ == Phase::Drawing && !drawing_ && guided_ && !owes_scores_ &&
         !seat.leader && seat.position == tokens_.size();
}

bool Track::can_end() const {
  return !over() && phase_ == Phase::Reading && seat.placed && !seat.leader && unrecorded == 0 &&
         seat.position == tokens_.size() && !owes_scores_ &&
         (!needs_logits() || !seat.logits->empty());
}

void Track::add_probes(Readout& readout, int first_output, int rows) {
  for (; next_scored_ < scored_end_ && next_scored_ <= seat.position; ++next_scored_) {
    const int output = first_output + rows - 1 - static_cast<int>(seat.position - next_scored_);
    readout.probes.push_back({.output = output,
                              .token = tokens_[next_scored_],
                              .alternatives = order().alternatives.value_or(0)});
  }
}

void Track::add_draw(Readout& readout, int output) {
  if (order().alternatives) {
    readout.probes.push_back({.output = output,
                              .draw = static_cast<std::int32_t>(readout.draws.size()),
                              .alternatives = *order().alternatives});
  }
  sampler_.add_draw(readout, output, seat.slot);
  if (guide_ && guide_->mask) {
    readout.draws.back().mask = static_cast<std::int32_t>(readout.masks.size());
    readout.masks.push_back(guide_->mask);
  }
  drawing_ = true;
}

void Track::take_score(ScoredToken token) {
  if (std::isnan(token.log_prob)) fail_on_overflow();
  scores_.push_back(std::move(token));
}

void Track::take_row(std::span<const float> row) {
  row_sum_.resize(row.size());
  std::ranges::transform(row_sum_, row, row_sum_.begin(), std::plus());
}

void Track::take_token(ScoredToken token, float share) {
  const TokenId id = token.token;
  if (id == kNoToken) fail_to_draw(order());
  drawing_ = false;
  ++drawn_;
  tokens_.push_back(id);
  sampler_.accept(id, share);
  task_->count_token(reply_.reasoning());
  if (id == order().end_of_text) {
    task_->channel->push(Piece{.answer = answer_, .token = std::move(token)});
    return finish_text(FinishReason::Stop);
  }

  if (guide_ && guide_->must_finish) reply_.ignore_stops();
  ReplyStream::Text text = reply_.push(language_.tokenizer->piece(id));
  task_->channel->push(
      Piece{answer_, std::move(text.answer), std::move(text.reasoning), std::move(token)});
  if (reply_.stop() != nullptr) return finish_text(FinishReason::Stop);
  if (guide_) {
    guided_ = false;
    workers_.advance(guide_, id);
  } else if (drawn_ == order().max_tokens) {
    finish_text(FinishReason::Length);
  }
}

void Track::send_scores() {
  const bool own = answer_ == 0 || !order().score_prompt;
  if (own ? next_scored_ < scored_end_ || unrecorded > 0 : !task_->prompt_scores) return;
  if (!own) scores_ = *task_->prompt_scores;
  if (own && order().score_prompt) task_->prompt_scores = scores_;
  task_->channel->push(Scored{answer_, std::move(scores_)});
  owes_scores_ = false;
}

void Track::settle() {
  if (over()) return;
  if (owes_scores_) send_scores();
  if (guided_ || guide_->busy) return;
  guided_ = true;
  if (guide_->failure) std::rethrow_exception(guide_->failure);
  if (guide_->complete) return finish_text(FinishReason::Stop);
  if (drawn_ == order().max_tokens) finish_text(FinishReason::Length);
}

void Track::finish_text(FinishReason reason) {
  ReplyStream::Text rest = reply_.finish();
  if (!rest.answer.empty() || !rest.reasoning.empty())
    task_->channel->push(Piece{answer_, std::move(rest.answer), std::move(rest.reasoning)});
  reason_ = reason;
  phase_ = Phase::Reading;
  order().keep_state ? keep_text_only() : end();
}

/// Drops the tokens of what ended the answer. If the slot has read any, it must start over.
void Track::keep_text_only() {
  const Tokenizer& tokenizer = *language_.tokenizer;
  const std::size_t drawn_end = tokens_.size() - (tokens_.back() == order().end_of_text ? 1 : 0);
  std::size_t kept = task_->prompt().size();
  std::size_t bytes = reply_.length();
  for (; kept < drawn_end && tokenizer.piece(tokens_[kept]).size() <= bytes; ++kept)
    bytes -= tokenizer.piece(tokens_[kept]).size();
  const Tokens rest =
      bytes > 0 ? tokenizer.encode_continuation(tokenizer.piece(tokens_[kept]).substr(0, bytes))
                : Tokens{};
  tokens_.resize(kept);
  tokens_.insert(tokens_.end(), rest.begin(), rest.end());
  if (seat.position > kept) seat.placed = false;
}

std::vector<float> Track::embedding() const {
  if (!pools_rows(order())) return *seat.logits;
  std::vector<float> mean(row_sum_.size());
  for (std::size_t i = 0; i < mean.size(); ++i)
    mean[i] = static_cast<float>(row_sum_[i] / static_cast<double>(tokens_.size()));
  return mean;
}

void Track::end(State state) {
  Ended ended{answer_, reason_};
  if (reply_.stop() != nullptr) ended.stop = *reply_.stop();
  if (order().embedding) ended.embedding = embedding();
  check_finite(ended.embedding);
  check_finite(state);
  if (order().keep_state) {
    ended.state = ModelState(std::make_shared<const ModelState::Data>(
        ModelState::Data{std::move(state), language_.fingerprint,
                         needs_logits() ? seat.logits : nullptr, tokens_, order().origin}));
  }
  phase_ = Phase::Over;
  task_->end_answer(std::move(ended));
}

}  // namespace godwit
