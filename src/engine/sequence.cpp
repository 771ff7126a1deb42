#include "engine/sequence.hpp"

#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "engine/speculation/lookup.hpp"
#include "runtime/runtime.hpp"

namespace godwit {
namespace {

void check_finite(std::span<const float> values) {
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
    fail_on_overflow();
}

[[noreturn]] void fail_to_sample(const PreparedRequest& request) {
  if (!request.constraint && !request.sampler->bans_tokens()) fail_on_overflow();
  fail(ErrorCode::InvalidArgument,
       "no token could be sampled: the bias bans, or the constraint rules out, every one of the "
       "model's. Allow more; if many are allowed, the model's numbers overflowed.");
}

}  // namespace

Sequence::Sequence(std::shared_ptr<SequenceGroup> group, const LanguageModel& language,
                   MatcherWorkers& workers)
    : group_(std::move(group)),
      language_(language),
      workers_(workers),
      answer_(group_->admit()),
      tokens_(group_->prompt()),
      owes_scores_(request().score_prompt || !request().candidates.empty()),
      sampler_(*request().sampler, request().seed, answer_),
      reply_(request().rules) {
  if (!request().candidates.empty()) {
    const Tokens& candidate = request().candidates[answer_];
    next_scored_ = tokens_.size();
    tokens_.insert(tokens_.end(), candidate.begin(), candidate.end());
    scored_end_ = tokens_.size();
  } else if (request().score_prompt && answer_ == 0 && !tokens_.empty()) {
    next_scored_ = 1;
    scored_end_ = tokens_.size();
  }

  if (request().max_tokens == 0) {
    phase_ = Phase::Finishing;
    if (request().candidates.empty() && !request().embedding) reason_ = FinishReason::Length;
  } else if (request().constraint) {
    matcher_ = std::make_shared<GrammarMatcher>();
    matcher_->constraint = request().constraint;
    matched_ = false;
    workers_.advance(matcher_, std::nullopt);
  }
}

std::size_t Sequence::reusable_tokens() const {
  if (request().embedding) return request().embedding->reusable;
  return next_scored_ < scored_end_ ? next_scored_ - 1 : tokens_.size();
}

bool Sequence::needs_logits() const {
  // The state of an answer that was cut short keeps its logits, so that it can be resumed.
  return phase_ == Phase::Generating || reason_ == FinishReason::Length;
}

Demand Sequence::demand(bool look_ahead) const {
  if (finished() || paused() || !slot.loaded || slot.leader || slot.leaving) return {};
  if (sampling_) return {look_ahead && generated_ + 1 < request().max_tokens ? 1U : 0U};
  if (phase_ == Phase::Generating && generated_ == request().max_tokens) return {};
  std::size_t end = tokens_.size();
  if (const auto cut = slot.cuts.upper_bound(slot.position); cut != slot.cuts.end())
    end = std::min(end, *cut);
  return {end - slot.position, !request().embedding && slot.position >= reusable_tokens()};
}

bool Sequence::can_sample() const {
  return !finished() && phase_ == Phase::Generating && !sampling_ && matched_ && !owes_scores_ &&
         !slot.leader && !slot.leaving && slot.position == tokens_.size();
}

bool Sequence::wants_entry() const {
  const std::optional<EmbeddingPlan>& plan = request().embedding;
  return plan && plan->entry > 0 && !entered_ && !finished() && slot.loaded && !slot.leader &&
         !slot.leaving && slot.position == tokens_.size() &&
         (plan->pooled.empty() || steps_in_flight == 0);
}

bool Sequence::can_end() const {
  if (request().embedding && request().embedding->entry > 0 && !entered_) return false;
  return !finished() && phase_ == Phase::Finishing && slot.loaded && !slot.leader &&
         steps_in_flight == 0 && slot.position == tokens_.size() && !owes_scores_ &&
         (!needs_logits() || !slot.logits->empty());
}

int Sequence::room_for_guesses() const {
  if (!generating() || generated_ == 0 || rests() || owes_scores_ || !slot.loaded ||
      slot.position < group_->prompt().size())
    return 0;
  // A verifier reads all the pending tokens, whereas demand() counts them only up to a cut.
  if (slot.cuts.upper_bound(slot.position) != slot.cuts.end()) return 0;
  return std::max(request().max_tokens - generated_ - (sampling_ ? 2 : 1), 0);
}

void Sequence::rest_from_guessing() {
  constexpr int kTokens = 32;
  rests_until_ = generated_ + kTokens;
}

void Sequence::add_log_prob_queries(Readout& readout, int first_output, int rows) {
  for (; next_scored_ < scored_end_ && next_scored_ <= slot.position; ++next_scored_) {
    const int output = first_output + rows - 1 - static_cast<int>(slot.position - next_scored_);
    readout.queries.push_back({.output = output,
                               .token = tokens_[next_scored_],
                               .alternatives = request().alternatives.value_or(0)});
  }
}

void Sequence::add_sample(Readout& readout, int output, TokenSampler& sampler) const {
  if (request().alternatives) {
    readout.queries.push_back({.output = output,
                               .sample = static_cast<std::int32_t>(readout.samples.size()),
                               .alternatives = *request().alternatives});
  }
  sampler.add_sample(readout, output, slot.index);
}

void Sequence::add_mask(Readout& readout) const {
  if (!matcher_ || !matcher_->mask) return;
  readout.samples.back().mask = static_cast<std::int32_t>(readout.masks.size());
  readout.masks.push_back(matcher_->mask);
}

void Sequence::add_sample(Readout& readout, int output) {
  add_sample(readout, output, sampler_);
  add_mask(readout);
  sampling_ = true;
}

void Sequence::add_samples(Readout& readout, int output, std::span<const TokenId> guesses) {
  add_sample(readout, output);
  if (guesses.empty()) return;
  TokenSampler ahead = sampler_;
  for (const TokenId guess : guesses) {
    ahead.accept(guess, 1);
    add_sample(readout, ++output, ahead);
  }
}

void Sequence::add_draft_sample(Readout& readout, int output, int draft_slot, int later) const {
  sampler_.preview_sample(readout, output, draft_slot, later);
  if (later == 0) add_mask(readout);
}

void Sequence::take_score(ScoredToken token) {
  if (std::isnan(token.log_prob)) fail_on_overflow();
  scores_.push_back(std::move(token));
}

int Sequence::add_pools(Readout& readout, int first_row, int rows) const {
  const std::size_t start = slot.position - rows;
  const std::vector<EmbeddingPlan::Span>& spans = request().embedding->pooled;
  int count = 0;
  for (auto span = std::ranges::upper_bound(spans, start, {}, &EmbeddingPlan::Span::end);
       span != spans.end() && span->first < slot.position; ++span, ++count) {
    const std::size_t first = std::max(span->first, start);
    readout.pools.push_back({first_row + static_cast<int>(first - start),
                             static_cast<int>(std::min(span->end, slot.position) - first)});
  }
  return count;
}

void Sequence::take_sum(std::span<const double> sum) {
  row_sum_.resize(sum.size());
  std::ranges::transform(row_sum_, sum, row_sum_.begin(), std::plus());
}

std::vector<float> Sequence::start_entry() {
  entered_ = true;
  return pooled_mean();
}

void Sequence::take_entry(std::span<const double> result) {
  entry_result_.assign(result.begin(), result.end());
}

void Sequence::take_token(ScoredToken token, float share) {
  const TokenId id = token.token;
  if (id == kNoToken) fail_to_sample(request());
  if (!std::exchange(sampling_, false)) sampler_.skip_sample();
  ++generated_;
  tokens_.push_back(id);
  sampler_.accept(id, share);
  group_->count_token(reply_.reasoning());
  if (id == request().end_of_text) {
    group_->channel->push(Piece{.answer = answer_, .token = std::move(token)});
    return finish_text(FinishReason::Stop);
  }

  ReplyStream::Text text = reply_.push(language_.tokenizer->piece(id), id);
  group_->channel->push(Piece{answer_, std::move(text.answer), std::move(text.reasoning),
                              std::move(token), std::move(text.call)});
  if (reply_.stopped()) return finish_text(FinishReason::Stop);
  if (matcher_) {
    advance_matcher(id);
  } else if (generated_ == request().max_tokens) {
    finish_text(FinishReason::Length);
  }
}

void Sequence::advance_matcher(TokenId token) {
  const std::string_view piece = language_.tokenizer->piece(token);
  forced_text_.erase(0, forced_text_.starts_with(piece) ? piece.size() : std::string::npos);
  matched_ = false;
  matcher_->wants_forced_text = wants_forced_text;
  workers_.advance(matcher_, token);
}

void Sequence::send_scores() {
  const bool own = answer_ == 0 || !request().score_prompt;
  if (own ? next_scored_ < scored_end_ || steps_in_flight > 0 : !group_->prompt_scores) return;
  if (!own) scores_ = *group_->prompt_scores;
  if (own && request().score_prompt) group_->prompt_scores = scores_;
  group_->channel->push(Scored{answer_, std::move(scores_)});
  owes_scores_ = false;
}

void Sequence::poll() {
  if (finished()) return;
  if (owes_scores_) send_scores();
  if (matched_ || matcher_->busy) return;
  matched_ = true;
  forced_text_ = std::exchange(matcher_->forced_text, {});
  if (matcher_->failure) std::rethrow_exception(matcher_->failure);
  if (matcher_->complete) return finish_text(FinishReason::Stop);
  if (generated_ == request().max_tokens) finish_text(FinishReason::Length);
}

void Sequence::finish_text(FinishReason reason) {
  ReplyStream::Text rest = reply_.finish();
  if (!rest.answer.empty() || !rest.reasoning.empty() || rest.call != ToolCall{})
    group_->channel->push(Piece{
        answer_, std::move(rest.answer), std::move(rest.reasoning), {}, std::move(rest.call)});
  reason_ = reason;
  phase_ = Phase::Finishing;
  request().keep_state ? keep_text_only() : end();
}

/// Drops the stop string or end-of-text token from the tokens. A state cannot be rolled back, so if
/// the slot has processed any of them, it must be loaded again.
void Sequence::keep_text_only() {
  const Tokenizer& tokenizer = *language_.tokenizer;
  const std::size_t generated_end =
      tokens_.size() - (tokens_.back() == request().end_of_text ? 1 : 0);
  std::size_t kept = group_->prompt().size();
  std::size_t bytes = reply_.length();
  for (; kept < generated_end && tokenizer.piece(tokens_[kept]).size() <= bytes; ++kept)
    bytes -= tokenizer.piece(tokens_[kept]).size();
  const Tokens rest =
      bytes > 0 ? tokenizer.encode_continuation(tokenizer.piece(tokens_[kept]).substr(0, bytes))
                : Tokens{};
  tokens_.resize(kept);
  tokens_.insert(tokens_.end(), rest.begin(), rest.end());
  if (slot.position > kept) slot.loaded = false;
}

void Sequence::drop_state() {
  lost_state_ |= slot.position > 0 && !slot.leader;
  slot = {};
  row_sum_.clear();
  entered_ = false;
}

std::vector<float> Sequence::pooled_mean() const {
  double rows = 0;
  for (const auto [first, end] : request().embedding->pooled)
    rows += static_cast<double>(end - first);
  std::vector<float> mean(row_sum_.size());
  for (std::size_t i = 0; i < mean.size(); ++i) mean[i] = static_cast<float>(row_sum_[i] / rows);
  return mean;
}

void Sequence::end(State state) {
  Ended ended{.answer = answer_, .reason = reason_, .called_tool = reply_.called_tool()};
  if (reply_.stop() != nullptr) ended.stop = *reply_.stop();
  if (const std::optional<EmbeddingPlan>& plan = request().embedding) {
    std::vector<float> result = plan->entry > 0 ? std::move(entry_result_) : pooled_mean();
    check_finite(result);
    if (plan->pooled.empty()) {
      ended.relevance = 1 / (1 + std::exp(-result.front()));
    } else {
      ended.embedding = std::move(result);
    }
  }
  check_finite(state);
  if (request().keep_state) {
    ended.state = ModelState(std::make_shared<const ModelState::Data>(
        ModelState::Data{std::move(state), language_.fingerprint,
                         needs_logits() ? slot.logits : nullptr, tokens_, request().origin}));
  }
  if (const IndexedText* prediction = request().prediction.get())
    group_->count_prediction(
        count_predicted(*prediction, tokens().subspan(group_->prompt().size())));
  phase_ = Phase::Finished;
  group_->end_answer(std::move(ended));
}

}  // namespace godwit
