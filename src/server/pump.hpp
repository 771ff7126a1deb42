#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "godwit/events.hpp"
#include "godwit/request.hpp"
#include "server/http/exchange.hpp"
#include "server/limits.hpp"

namespace godwit::server {

class Metrics;
class ServedModel;

/// Turns the events of a call's requests into the bytes of its stream. It runs on a connection's
/// thread, and appends to `out`.
class StreamWriter {
 public:
  virtual ~StreamWriter() = default;

  /// Each request's prompt as the model reads it, before any event.
  virtual void begin(std::vector<Tokens> /*prompts*/) {}  // NOLINT(*-unnecessary-value-param)
  /// Any event, but for the Outcome of a request that failed or was cancelled.
  virtual void add(std::size_t request, Event event, std::string& out) = 0;
  /// One of these two comes last.
  virtual void finish(std::string& out) = 0;
  virtual void fail(const http::Refusal& refusal, std::string& out) = 0;
};

struct Completed {
  Tokens prompt;  ///< As the model read it.
  Result result;
};

/// Submits a call's requests, and carries their events to its response. It holds the model until
/// they end, cancels them on a hang-up, and feeds the metrics.
///
/// Call it on a worker, as it tokenises. It throws for a request that is bad, is over a limit or
/// finds the queue full. A later failure is refused through the exchange, unless a stream has
/// begun.
class Pump {
 public:
  using Render = std::function<http::Response(std::vector<Completed>)>;

  Pump(const Limits& limits, Metrics& metrics) : limits_(limits), metrics_(metrics) {}

  [[nodiscard]] const Limits& limits() const { return limits_; }

  /// `render` runs on a worker, and only if all requests succeeded.
  void whole(const http::ExchangePtr& exchange, std::shared_ptr<ServedModel> served,
             const std::vector<Request>& requests, Render render) const;
  void stream(const http::ExchangePtr& exchange, std::shared_ptr<ServedModel> served,
              const std::vector<Request>& requests, std::unique_ptr<StreamWriter> writer) const;

 private:
  void run(const http::ExchangePtr& exchange, std::shared_ptr<ServedModel> served,
           const std::vector<Request>& requests, std::unique_ptr<StreamWriter> writer,
           bool streams) const;

  Limits limits_;
  Metrics& metrics_;
};

}  // namespace godwit::server
