#pragma once

#include <chrono>
#include <exception>

#include "engine/channel.hpp"
#include "engine/prepared_request.hpp"

namespace godwit {

using Clock = std::chrono::steady_clock;

struct Fetch;

/// A request and what its sequences share. Only the scheduler's thread uses it.
class SequenceGroup {
 public:
  /// The prompt moves to the channel, where the reader sees it too.
  SequenceGroup(PreparedRequest checked, std::size_t buffered_events,
                std::shared_ptr<Wakeup> scheduler);

  [[nodiscard]] const Tokens& prompt() const { return channel->prompt(); }
  /// Whether it has ended, so that only its outcome is left to send.
  [[nodiscard]] bool closed() const { return closed_; }
  [[nodiscard]] bool failed() const { return outcome_.error.has_value(); }
  /// Whether one of its answers has yet to enter the batch.
  [[nodiscard]] bool queued() const { return !closed_ && admitted_ < request.answers; }

  /// Counts one more sequence as started, and returns its index.
  int admit();
  void count_cached(std::size_t tokens);
  void count_token(bool reasoning);
  void count_guesses(int proposed, int accepted);
  /// How many of the prediction's tokens one answer has.
  void count_prediction(std::size_t accepted);
  void end_answer(Ended end);

  void cancel() { close(FinishReason::Cancelled); }
  void fail(const std::exception_ptr& failure);
  /// Runs `action`. If that throws, this group fails, and no other.
  void guard(const auto& action) {
    try {
      action();
    } catch (...) {
      fail(std::current_exception());
    }
  }
  /// Sends the outcome of a closed group.
  void report();

  PreparedRequest request;
  const std::shared_ptr<Generation::Channel> channel;
  /// The first answer scores the prompt for all.
  std::optional<std::vector<ScoredToken>> prompt_scores;
  /// Set once the shared cache has been considered. Null if there is nothing to fetch.
  std::optional<std::shared_ptr<Fetch>> fetch;

 private:
  void close(FinishReason reason);

  int admitted_ = 0;
  int ended_ = 0;
  bool closed_ = false;
  Outcome outcome_;
  Clock::time_point submitted_ = Clock::now();
  std::optional<Clock::time_point> started_, first_token_;
};

}  // namespace godwit
