#include "server/core/streaming.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <utility>

#include <fmt/core.h>

#include "server/core/call_limits.hpp"

namespace godwit::server {
namespace {

using Clock = std::chrono::steady_clock;
using http::Refusal;

/// One request of a call.
struct RunningRequest {
  Generation generation;
  std::vector<Clock::time_point> last_tokens;  ///< For each answer; zero before its first token.
};

/// Collects the events of a call that is not streamed, and responds when all have come.
class WholeResponseWriter final : public StreamWriter {
 public:
  WholeResponseWriter(http::ExchangePtr exchange, Call::Render render)
      : exchange_(std::move(exchange)), render_(std::move(render)) {}

  void begin(std::vector<Tokens> prompts) override {
    for (Tokens& prompt : prompts) completed_->push_back({std::move(prompt)});
  }

  void add(std::size_t request, Event event, std::string& /*out*/) override {
    (*completed_)[request].result.add(std::move(event));
  }

  void finish(std::string& /*out*/) override {
    exchange_->offload([exchange = exchange_, render = render_, completed = completed_] {
      exchange->respond({.body = render(std::move(*completed)).text()});
    });
  }

  void fail(const Refusal& refusal, std::string& /*out*/) override { exchange_->refuse(refusal); }

 private:
  http::ExchangePtr exchange_;
  Call::Render render_;
  std::shared_ptr<std::vector<Completed>> completed_ = std::make_shared<std::vector<Completed>>();
};

/// Carries the events of one call to its response, on the connection's thread. The exchange's
/// hang-up task owns it.
///
/// Backpressure: it takes events only while no write is in progress. A slow reader therefore fills
/// the event buffers of its own requests, which pauses them, and a busy thread sends more tokens
/// per write.
class ResponseStreamer : public std::enable_shared_from_this<ResponseStreamer> {
 public:
  ResponseStreamer(http::ExchangePtr exchange, std::shared_ptr<ServedModel> served,
                   SubmittedCall call, Clock::time_point submitted,
                   std::unique_ptr<StreamWriter> writer, bool streams, Metrics& metrics)
      : exchange_(std::move(exchange)),
        served_(std::move(served)),
        charge_(std::move(call.charge)),
        submitted_(submitted),
        writer_(std::move(writer)),
        streams_(streams),
        metrics_(metrics),
        unfinished_(call.generations.size()) {
    std::vector<Tokens> prompts;
    for (Generation& generation : call.generations) {
      ready_.push_back(prompts.size());
      usage_.prompt_tokens += std::ssize(prompts.emplace_back(generation.prompt_tokens()));
      running_.push_back({std::move(generation)});
    }
    writer_->begin(std::move(prompts));
  }

  void start(double seconds) {
    exchange_->on_hang_up([self = shared_from_this()] {
      if (!self->served_) return;
      self->release();
      self->metrics_.count_hang_up();
    });
    exchange_->on_cut_off(
        [self = shared_from_this()](const Refusal& refusal) { self->fail(refusal, {}); });
    exchange_->post([self = shared_from_this(), seconds] { self->keep_time(seconds); });
    exchange_->post([self = shared_from_this()] { self->pull(); });
  }

 private:
  static constexpr std::size_t kMostBytesAtOnce = 32 << 10;
  static constexpr int kMostEventsAtOnce = 256;
  static constexpr double kProgressSeconds = 0.2;

  /// An exchange has one timer, which serves both the limit on time and the reports of progress.
  void keep_time(double limit) {
    const double left = limit - std::chrono::duration<double>(Clock::now() - submitted_).count();
    if (left <= 0) return fail(out_of_time(limit), {});
    const double wait = writer_->shows_progress() ? std::min(left, kProgressSeconds) : left;
    exchange_->after(
        std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(wait)),
        [self = shared_from_this(), limit] {
          self->pull();
          if (self->served_) self->keep_time(limit);
        });
  }

  void pull() {
    if (writing_ || !served_) return;
    std::string out;
    try {
      while (!ready_.empty() && out.size() < kMostBytesAtOnce) {
        take_events(ready_.front(), out);
        ready_.pop_front();
      }
      if (writer_->shows_progress()) {
        const Generation& first = running_.front().generation;
        writer_->add_progress(first.prefilled_tokens(), first.prompt_tokens().size(), out);
      }
      if (unfinished_ == 0 && writer_->finish_blocks()) return finish_on_worker(std::move(out));
      if (unfinished_ == 0) {
        writer_->finish(out);
        release();
        if (streams_) exchange_->end(std::move(out));
        return;
      }
    } catch (const std::exception& error) {
      return fail(Refusal::of(error), std::move(out));
    }
    if (out.empty()) return;
    writing_ = begun_ = true;
    exchange_->write(std::move(out), [self = shared_from_this()] {
      self->writing_ = false;
      self->pull();
    });
  }

  void finish_on_worker(std::string out) {
    release();
    exchange_->offload([self = shared_from_this(), out = std::move(out)]() mutable {
      try {
        self->writer_->finish(out);
      } catch (const std::exception& error) {
        self->writer_->fail(Refusal::of(error), out);
      }
      self->exchange_->end(std::move(out));
    });
  }

  void take_events(std::size_t index, std::string& out) {
    RunningRequest& request = running_[index];
    const Clock::time_point now = Clock::now();
    for (int taken = 0; taken < kMostEventsAtOnce && out.size() < kMostBytesAtOnce; ++taken) {
      std::optional<Event> event = request.generation.poll();
      if (!event) break;
      const bool last = std::holds_alternative<Outcome>(*event);
      if (last) check(std::get<Outcome>(*event), request);
      if (const auto* piece = std::get_if<Piece>(&*event); piece != nullptr && piece->token)
        time_token(request, piece->answer, now);
      writer_->add(index, std::move(*event), out);
      if (last) {
        --unfinished_;
        return;
      }
    }
    // Weak pointers, because the engine's thread must never be the last owner of the streamer.
    request.generation.when_ready(
        [index, streamer = weak_from_this(), weak = std::weak_ptr(exchange_)] {
          const http::ExchangePtr exchange = weak.lock();
          if (!exchange) return;
          exchange->post([index, streamer] {
            const std::shared_ptr<ResponseStreamer> self = streamer.lock();
            if (!self) return;
            self->ready_.push_back(index);
            self->pull();
          });
        });
  }

  void check(const Outcome& outcome, const RunningRequest& request) {
    // A token that stands in for an empty prompt is not counted.
    usage_.prompt_tokens +=
        outcome.usage.prompt_tokens - std::ssize(request.generation.prompt_tokens());
    usage_.cached_tokens += outcome.usage.cached_tokens;
    queued_ = std::max(queued_, outcome.timings.queued);
    ++outcomes_;
    metrics_.count_outcome(outcome);
    if (outcome.error) throw Refusal::of(*outcome.error);
    if (outcome.reason == FinishReason::Cancelled)
      throw Refusal(503, "the model was taken out of service. Try again.");
  }

  void time_token(RunningRequest& request, int answer, Clock::time_point now) {
    if (usage_.generated_tokens++ == 0) first_token_ = now;
    if (answer >= std::ssize(request.last_tokens)) request.last_tokens.resize(answer + 1);
    const Clock::time_point last = std::exchange(request.last_tokens[answer], now);
    if (last == Clock::time_point{}) {
      metrics_.observe_ttft(std::chrono::duration<double>(now - submitted_).count());
    } else {
      metrics_.observe_inter_token_latency(std::chrono::duration<double>(now - last).count());
    }
  }

  void fail(const Refusal& refusal, std::string out) {
    if (!served_) return;
    if (streams_ && (begun_ || !out.empty())) stream_error_ = refusal.status();
    release();
    if (streams_ && !begun_ && out.empty()) return exchange_->refuse(refusal);
    writer_->fail(refusal, out);
    if (streams_) exchange_->end(std::move(out));
  }

  /// Cancels whatever still runs.
  void release() {
    running_.clear();
    if (served_) std::exchange(served_, nullptr)->touch();
    charge_.reset();
    exchange_->report(figures());
  }

  /// A request's cached tokens and its time in the queue are known only once it has ended.
  [[nodiscard]] http::Figures figures() const {
    http::Figures all{{"prompt_tokens", usage_.prompt_tokens}};
    if (outcomes_ > 0) all.emplace_back("cached_tokens", usage_.cached_tokens);
    all.emplace_back("generated_tokens", usage_.generated_tokens);
    if (outcomes_ > 0) all.emplace_back("queue_seconds", queued_);
    if (usage_.generated_tokens > 0) {
      all.emplace_back("first_token_seconds",
                       std::chrono::duration<double>(first_token_ - submitted_).count());
    }
    if (stream_error_) all.emplace_back("stream_error", *stream_error_);
    return all;
  }

  http::ExchangePtr exchange_;
  std::shared_ptr<ServedModel> served_;  ///< Null once the call has ended.
  std::unique_ptr<QueueBudget::Charge> charge_;
  Clock::time_point submitted_, first_token_;
  std::vector<RunningRequest> running_;
  std::unique_ptr<StreamWriter> writer_;
  bool streams_;
  Metrics& metrics_;
  std::size_t unfinished_;
  std::deque<std::size_t> ready_;  ///< Indexes of requests that may have events.
  bool writing_ = false;
  bool begun_ = false;

  // For the access log.
  Usage usage_;
  double queued_ = 0;
  int outcomes_ = 0;
  std::optional<int> stream_error_;  ///< The status that the error in a stream would have had.
};

}  // namespace

http::Refusal out_of_time(double seconds) {
  return {408, fmt::format("the request ran for the limit of {} s (--request-timeout).", seconds)};
}

void append_event(std::string_view data, std::string& out) {
  out.append("data: ").append(data).append("\n\n");
}

void run_call(const http::ExchangePtr& exchange, Call call, const CallContext& context,
              Metrics& metrics) {
  static std::atomic<std::uint64_t> calls = 0;
  const Clock::time_point now = Clock::now();
  SubmittedCall submitted = submit_call(call, context, ++calls);
  // A call may run for an hour, and all keys share the limit on bodies.
  exchange->release_body();
  const bool streams = call.writer != nullptr;
  if (!streams)
    call.writer = std::make_unique<WholeResponseWriter>(exchange, std::move(call.render));
  std::make_shared<ResponseStreamer>(exchange, context.served, std::move(submitted), now,
                                     std::move(call.writer), streams, metrics)
      ->start(context.limits().request_seconds);
}

}  // namespace godwit::server
