#include "engine/sequence_group.hpp"

#include <utility>

#include "base/shortage.hpp"
#include "engine/speculation/ngram_index.hpp"

namespace godwit {
namespace {

/// So that one step does not fill the buffer of a request with many answers.
constexpr std::size_t kEventsPerAnswer = 4;

Error error_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    return error;
  } catch (const std::exception& error) {
    if (const char* what = shortage_of(error))
      return {ErrorCode::OutOfMemory,
              std::string("the host ran out of ") + what + ". Use a smaller batch or cache."};
    return {ErrorCode::Internal, error.what()};
  } catch (...) {
    return {ErrorCode::Internal, "a hook or a constraint threw something that is no exception"};
  }
}

double seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

SequenceGroup::SequenceGroup(PreparedRequest checked, std::size_t buffered_events,
                             std::shared_ptr<Wakeup> scheduler)
    : request(std::move(checked)),
      channel(std::make_shared<Generation::Channel>(
          std::move(request.prompt), std::max(buffered_events, kEventsPerAnswer * request.answers),
          std::move(scheduler))),
      outcome_{.usage = {.prompt_tokens = request.prompt_usage}, .seed = request.seed} {}

int SequenceGroup::admit() {
  if (!started_) started_ = Clock::now();
  channel->push(Started{admitted_});
  return admitted_++;
}

void SequenceGroup::count_cached(std::size_t tokens) {
  channel->note_prefilled(tokens);
  outcome_.usage.cached_tokens = std::min(static_cast<std::int64_t>(tokens), request.prompt_usage);
}

void SequenceGroup::count_token(bool reasoning) {
  if (!first_token_) first_token_ = Clock::now();
  ++outcome_.usage.generated_tokens;
  if (reasoning) ++outcome_.usage.reasoning_tokens;
}

void SequenceGroup::count_guesses(int proposed, int accepted) {
  outcome_.usage.proposed_tokens += proposed;
  outcome_.usage.accepted_tokens += accepted;
}

void SequenceGroup::count_prediction(std::size_t accepted) {
  outcome_.usage.accepted_prediction_tokens += static_cast<std::int64_t>(accepted);
  outcome_.usage.rejected_prediction_tokens +=
      static_cast<std::int64_t>(request.prediction->tokens.size() - accepted);
}

void SequenceGroup::end_answer(Ended end) {
  if (end.reason == FinishReason::Length) outcome_.reason = end.reason;
  channel->push(std::move(end));
  if (++ended_ == request.answers) close(outcome_.reason);
}

void SequenceGroup::fail(const std::exception_ptr& failure) {
  if (!closed_) outcome_.error = error_of(failure);
  close(FinishReason::Error);
}

void SequenceGroup::close(FinishReason reason) {
  if (std::exchange(closed_, true)) return;
  const Clock::time_point now = Clock::now();
  const Clock::time_point started = started_.value_or(now);
  const Clock::time_point first_token = first_token_.value_or(now);
  outcome_.reason = reason;
  outcome_.timings = {seconds(started - submitted_), seconds(first_token - started),
                      seconds(now - first_token)};
}

void SequenceGroup::report() { channel->push(outcome_); }

}  // namespace godwit
