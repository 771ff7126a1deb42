#include "server/http/connection.hpp"

#include <algorithm>
#include <random>
#include <utility>

#include <fmt/core.h>

#include "base/ascii.hpp"
#include "server/http/connection_exchange.hpp"

namespace godwit::http {
namespace {

constexpr std::size_t kBodyStride = 64 << 10;
constexpr double kSurplusSeconds = 2;
constexpr double kLingerSeconds = 5;

std::string new_request_id() {
  thread_local std::mt19937_64 random = [] {
    std::random_device entropy;
    std::seed_seq seeds{entropy(), entropy(), entropy(), entropy()};
    return std::mt19937_64(seeds);
  }();
  return fmt::format("req_{:016x}", random());
}

}  // namespace

Connection::Connection(Site& site, std::shared_ptr<Loop> loop, Set& set,
                       std::unique_ptr<Socket> socket, bool surplus)
    : site_(site),
      loop_(std::move(loop)),
      set_(set),
      socket_(std::move(socket)),
      surplus_(surplus),
      timer_(*loop_) {}

void Connection::start() {
  set_.insert(shared_from_this());
  begin_turn();
  if (site_.draining) drain();
}

Clock::time_point Connection::deadline(double most_seconds) const {
  const double seconds = std::min(site_.options.limits.idle_seconds, most_seconds);
  return Clock::now() +
         std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

void Connection::check_deadlines(Clock::time_point now) {
  if (now < std::min(read_deadline_, write_deadline_)) return;
  if (phase_ == Phase::Body || (phase_ == Phase::Head && parser_)) {
    refuse({408, fmt::format("the request came too slowly. Its head, and each {} KiB of its body, "
                             "must arrive within {} s.",
                             kBodyStride >> 10, site_.options.limits.idle_seconds)});
  } else {
    close();
  }
}

void Connection::drain() {
  if (turn_) turn_->draining = true;
  if (phase_ == Phase::Head && !parser_) close();
}

bool Connection::cut_off() {
  if (phase_ > Phase::Serving) return phase_ == Phase::Finishing;
  if (!parser_) return false;
  const Refusal refusal(503,
                        fmt::format("the server is stopping, and the request did not end within "
                                    "{} s (--drain-timeout). Send it again.",
                                    site_.options.limits.drain_seconds),
                        {}, "server_stopping");
  turn_->record.error = refusal.code();
  const auto task = std::exchange(cut_off_, nullptr);
  if (task) task(refusal);
  if (phase_ <= Phase::Serving) refuse(refusal);
  return true;
}

void Connection::close() {
  if (phase_ == Phase::Closed) return;
  const std::shared_ptr<Connection> self = shared_from_this();
  const bool unanswered = std::exchange(phase_, Phase::Closed) < Phase::Finishing;
  if (unanswered) turn_->lost = true;
  socket_->close();
  timer_.cancel();
  sent_.clear();
  if (const Task task = std::exchange(hang_up_, nullptr)) task();
  cut_off_ = nullptr;
  if (unanswered && parser_) {
    if (turn_->record.error.empty()) turn_->record.error = "connection_closed";
    log();
  }
  set_.erase(self);
  const std::lock_guard lock(site_.mutex);
  --site_.connections;
  site_.closed.notify_all();
}

void Connection::begin_turn() {
  parser_.reset();
  turn_ = std::make_shared<Turn>(site_.held_bytes);
  turn_->record.id = new_request_id();
  turn_->request.from_loopback = socket_->is_from_loopback();
  phase_ = Phase::Head;
  route_ = nullptr;
  streaming_ = false;
  paced_bytes_ = 0;
  read_deadline_ = surplus_ ? deadline(kSurplusSeconds) : deadline();
  parse();
  read();
}

// Reading goes on while a request is served, since that is how a hang-up shows.
void Connection::read() {
  if (reading_ || phase_ == Phase::Closed || input_.size() > kBodyStride) return;
  reading_ = true;
  socket_->read([this, self = shared_from_this()](std::string_view bytes) {
    reading_ = false;
    if (bytes.empty()) {
      // A peer that has only stopped sending still gets a response that is ready.
      if (phase_ != Phase::Finishing) close();
      return;
    }
    if (phase_ != Phase::Lingering) input_ += bytes;
    parse();
    read();
  });
}

void Connection::parse() {
  std::size_t used = 0;
  try {
    while (phase_ <= Phase::Body && used < input_.size()) {
      if (!parser_) {
        // Some clients end a body with a line end that they do not count.
        used = std::min(input_.find_first_not_of("\r\n", used), input_.size());
        if (used == input_.size()) break;
        began_ = Clock::now();
        parser_.emplace(turn_->request, site_.options.limits.body_bytes);
      }
      const std::size_t taken = parser_->read(std::string_view(input_).substr(used));
      used += taken;
      if (phase_ == Phase::Head && parser_->has_head()) admit();
      if (phase_ == Phase::Body) count_body();
      if (phase_ == Phase::Body && parser_->has_all()) dispatch();
      if (taken == 0) break;
    }
  } catch (const std::exception& error) {
    refuse(Refusal::of(error));
  }
  input_.erase(0, used);
}

void Connection::admit() {
  const Request& request = turn_->request;
  turn_->record.preflight = request.method == "OPTIONS";
  route_ = site_.router.match(request);
  if (const auto refusal = site_.options.allowed.refusal(request)) throw Refusal(*refusal);
  if (turn_->record.preflight) return respond(site_.router.preflight(request));
  if (route_ == nullptr) site_.router.refuse_unmatched(request);
  if (route_->guard) route_->guard(request);
  if (surplus_ && !(route_->quick && parser_->has_all())) {
    throw Refusal(503, fmt::format("the server is at its limit of {} connections. Try again later.",
                                   site_.options.limits.connections));
  }
  phase_ = Phase::Body;
  read_deadline_ = deadline();
  if (!parser_->has_all() && lower_case(request.header("expect").value_or("")) == "100-continue") {
    output_ += kContinue;
    flush();
  }
}

void Connection::count_body() {
  const std::size_t size = parser_->body_size();
  if (size < paced_bytes_ + kBodyStride) return;
  if (route_->small_body || route_->method == "GET")
    throw Refusal(413, fmt::format("this route takes a body of under {} bytes.", kBodyStride));
  const std::size_t more = size - std::exchange(paced_bytes_, size);
  read_deadline_ = deadline();
  turn_->held += more;
  const std::uint64_t held = *site_.held_bytes += more;
  if (held / ConnectionLimits::kBodiesHeld > site_.options.limits.body_bytes)
    throw Refusal(503, "the server holds too many large requests. Try again later.");
}

void Connection::dispatch() {
  phase_ = Phase::Serving;
  read_deadline_ = kNever;
  const ExchangePtr exchange = make_exchange(loop_, weak_from_this(), turn_);
  Task handle = [exchange, route = route_] { route->handler(exchange); };
  route_->quick ? exchange->post(std::move(handle)) : exchange->offload(std::move(handle));
}

bool Connection::serves(const Turn& turn) const {
  return phase_ == Phase::Serving && turn_.get() == &turn;
}

void Connection::prepare(Response& response, const Refusal* refusal) {
  framing_ = parser_ ? parser_->framing() : Framing{};
  if (surplus_ || site_.draining || (streaming_ && !framing_.chunks) || phase_ == Phase::Body ||
      (refusal != nullptr && phase_ == Phase::Head))
    framing_.keep_alive = false;
  const Request& request = turn_->request;
  if (site_.router.is_cross_origin(request)) {
    response.headers.emplace_back("Vary", "Origin");
    const std::optional<std::string_view> origin = request.header("origin");
    if (origin && !site_.options.allowed.refusal(request)) {
      response.headers.emplace_back("Access-Control-Allow-Origin", *origin);
      std::string exposed = "Retry-After, X-Request-Id";
      for (const auto& [name, value] : turn_->headers) exposed += ", " + name;
      response.headers.emplace_back("Access-Control-Expose-Headers", exposed);
    }
  }
  response.headers.insert(response.headers.end(), turn_->headers.begin(), turn_->headers.end());
  response.headers.emplace_back("X-Request-Id", turn_->record.id);
  turn_->record.status = response.status;
  if (refusal != nullptr) turn_->record.error = refusal->code();
  if (site_.options.observe) site_.options.observe(route_, response.status, refusal);
}

void Connection::respond(Response response) { send_whole(std::move(response), nullptr); }

void Connection::refuse(const Refusal& refusal) {
  send_whole(site_.router.refuse(turn_->request, refusal), &refusal);
}

void Connection::send_whole(Response response, const Refusal* refusal) {
  if (streaming_) return close();
  prepare(response, refusal);
  std::string bytes = write_response(response, framing_);
  output_ = output_.empty() ? std::move(bytes) : output_ + bytes;
  finish();
}

void Connection::write(std::string_view part, Task sent) {
  if (sent) sent_.push_back(std::move(sent));
  send_part(part, false);
}

void Connection::end(std::string_view part) { send_part(part, true); }

void Connection::send_part(std::string_view part, bool last) {
  if (!std::exchange(streaming_, true)) {
    // X-Accel-Buffering keeps nginx from buffering the events.
    Response head{.content_type = route_->stream_type,
                  .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}}};
    prepare(head, nullptr);
    output_ += write_stream_head(head, framing_);
  }
  append_stream_part(part, last, framing_, output_);
  last || framing_.head_only ? finish() : flush();
}

void Connection::after(std::chrono::milliseconds delay, Task task) {
  timer_.start(delay, std::move(task));
}

void Connection::offload(Task task) {
  if (!site_.workers->add(std::move(task)))
    refuse({503, "too many requests are waiting to be read. Try again later."});
}

void Connection::abandon() {
  streaming_ ? end({}) : refuse({500, "the request was dropped without an answer."});
}

void Connection::finish() {
  phase_ = Phase::Finishing;
  read_deadline_ = kNever;
  timer_.cancel();
  sent_.clear();
  hang_up_ = nullptr;
  cut_off_ = nullptr;
  log();
  flush();
}

void Connection::log() {
  AccessRecord& record = turn_->record;
  record.route = route_;
  record.seconds = std::chrono::duration<double>(Clock::now() - began_).count();
  if (site_.options.log) site_.options.log(record);
}

void Connection::flush() {
  if (write_deadline_ != kNever) return;  // A write is in progress, and comes back here.
  if (flown_ == in_flight_.size()) {
    flown_ = 0;
    in_flight_.clear();
    if (in_flight_.capacity() > kBodyStride) in_flight_.shrink_to_fit();
    std::swap(in_flight_, output_);
  }
  write_deadline_ = deadline();
  const auto on_written = [this, self = shared_from_this()](std::size_t count) {
    if (phase_ == Phase::Closed) return;
    if (count == 0 && !in_flight_.empty()) return close();
    write_deadline_ = kNever;
    flown_ += count;
    flown_ < in_flight_.size() || !output_.empty() ? flush() : on_flushed();
  };
  socket_->write(std::string_view(in_flight_).substr(flown_), on_written);
}

void Connection::on_flushed() {
  if (phase_ != Phase::Finishing) {
    for (const Task& task : std::exchange(sent_, {})) task();
    return;
  }
  in_flight_.clear();
  in_flight_.shrink_to_fit();
  flown_ = 0;
  if (framing_.keep_alive && !site_.draining) return begin_turn();
  if (parser_ && parser_->has_all() && input_.empty()) return close();
  phase_ = Phase::Lingering;
  parser_.reset();
  turn_.reset();
  input_.clear();
  socket_->stop_sending();
  read_deadline_ = deadline(kLingerSeconds);
  read();
}

}  // namespace godwit::http
