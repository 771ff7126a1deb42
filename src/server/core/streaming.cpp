#include "server/core/streaming.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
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
  Clock::time_point submitted;
  std::vector<Clock::time_point> last_tokens;  ///< For each answer; zero before its first token.
};

std::vector<RunningRequest> submit(const std::vector<Request>& requests,
                                   const CallContext& context) {
  const Clock::time_point now = Clock::now();
  std::vector<RunningRequest> running;
  for (Generation& generation : submit_call(requests, context)) {
    const int answers = requests[running.size()].n;
    running.push_back({std::move(generation), now, std::vector<Clock::time_point>(answers)});
  }
  return running;
}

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
///
/// It takes events only while no write is in progress. A slow reader therefore fills its requests'
/// own buffers, which pauses them, and a busy thread sends more tokens with each write.
class ResponseStreamer : public std::enable_shared_from_this<ResponseStreamer> {
 public:
  ResponseStreamer(http::ExchangePtr exchange, std::shared_ptr<ServedModel> served,
                   std::vector<RunningRequest> running, std::unique_ptr<StreamWriter> writer,
                   bool streams, Metrics& metrics)
      : exchange_(std::move(exchange)),
        served_(std::move(served)),
        running_(std::move(running)),
        writer_(std::move(writer)),
        streams_(streams),
        metrics_(metrics),
        unfinished_(running_.size()) {
    std::vector<Tokens> prompts;
    for (const RunningRequest& request : running_) {
      ready_.push_back(prompts.size());
      prompts.push_back(request.generation.prompt_tokens());
    }
    writer_->begin(std::move(prompts));
  }

  void start(double seconds) {
    exchange_->on_hang_up([self = shared_from_this()] {
      if (!self->served_) return;
      self->release();
      self->metrics_.count_hang_up();
    });
    const std::chrono::milliseconds time_limit(std::llround(std::min(seconds, 1e9) * 1000));
    exchange_->after(time_limit, [self = shared_from_this(), seconds] {
      self->fail(
          {408, fmt::format("the request ran for the limit of {} s (--request-timeout).", seconds)},
          {});
    });
    exchange_->post([self = shared_from_this()] { self->pull(); });
  }

 private:
  static constexpr std::size_t kMostBytesAtOnce = 32 << 10;
  static constexpr int kMostEventsAtOnce = 256;

  void pull() {
    if (writing_ || !served_) return;
    std::string out;
    try {
      while (!ready_.empty() && out.size() < kMostBytesAtOnce) {
        take_events(ready_.front(), out);
        ready_.pop_front();
      }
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

  void take_events(std::size_t index, std::string& out) {
    RunningRequest& request = running_[index];
    const Clock::time_point now = Clock::now();
    for (int taken = 0; taken < kMostEventsAtOnce && out.size() < kMostBytesAtOnce; ++taken) {
      std::optional<Event> event = request.generation.poll();
      if (!event) break;
      const bool last = std::holds_alternative<Outcome>(*event);
      if (last) check(std::get<Outcome>(*event));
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

  void check(const Outcome& outcome) {
    metrics_.count_outcome(outcome);
    if (outcome.error) throw Refusal::of(*outcome.error);
    if (outcome.reason == FinishReason::Cancelled)
      throw Refusal(503, "the model was taken out of service. Try again.");
  }

  void time_token(RunningRequest& request, int answer, Clock::time_point now) {
    const Clock::time_point last = std::exchange(request.last_tokens.at(answer), now);
    if (last == Clock::time_point{}) {
      metrics_.observe_ttft(std::chrono::duration<double>(now - request.submitted).count());
    } else {
      metrics_.observe_inter_token_latency(std::chrono::duration<double>(now - last).count());
    }
  }

  void fail(const Refusal& refusal, std::string out) {
    if (!served_) return;
    release();
    if (streams_ && !begun_ && out.empty()) return exchange_->refuse(refusal);
    writer_->fail(refusal, out);
    if (streams_) exchange_->end(std::move(out));
  }

  /// Cancels whatever still runs.
  void release() {
    running_.clear();
    served_.reset();
  }

  http::ExchangePtr exchange_;
  std::shared_ptr<ServedModel> served_;  ///< Null once the call has ended.
  std::vector<RunningRequest> running_;
  std::unique_ptr<StreamWriter> writer_;
  bool streams_;
  Metrics& metrics_;
  std::size_t unfinished_;
  std::deque<std::size_t> ready_;  ///< Indexes of requests that may have events.
  bool writing_ = false;
  bool begun_ = false;
};

}  // namespace

void run_call(const http::ExchangePtr& exchange, Call call, const CallContext& context,
              Metrics& metrics) {
  std::vector<RunningRequest> running = submit(call.requests, context);
  const bool streams = call.writer != nullptr;
  if (!streams)
    call.writer = std::make_unique<WholeResponseWriter>(exchange, std::move(call.render));
  std::make_shared<ResponseStreamer>(exchange, context.served, std::move(running),
                                     std::move(call.writer), streams, metrics)
      ->start(context.limits().request_seconds);
}

}  // namespace godwit::server
