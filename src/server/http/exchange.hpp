#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "server/http/access_record.hpp"
#include "server/http/message.hpp"

namespace godwit::http {

/// One request and its response. Any thread may call it; calls do nothing once the client or the
/// server has gone. Dropping it unanswered sends a 500, or ends its stream.
///
/// Tasks run on the connection's thread, which serves many connections and must not block. Pending
/// tasks are dropped when the exchange ends. An exception from a handler or a task goes to
/// refuse().
class Exchange {
 public:
  using Task = std::function<void()>;

  virtual ~Exchange() = default;

  [[nodiscard]] virtual const Request& request() const = 0;
  /// Frees the request's body, which nothing may read afterwards.
  virtual void release_body() = 0;

  /// Adds a header to whatever response follows.
  virtual void add_header(std::string name, std::string value) = 0;
  virtual void respond(Response response) = 0;
  /// Responds with the router's body for this error. A stream that has begun is cut off instead.
  virtual void refuse(const std::exception& error) = 0;

  /// Sends part of the route's stream; the first call sends the status 200 too. `sent` runs once
  /// the socket has taken the bytes, and a writer that waits for it buffers nothing.
  virtual void write(std::string bytes, Task sent) = 0;
  /// Sends the stream's last part.
  virtual void end(std::string bytes) = 0;

  virtual void post(Task task) = 0;
  /// Replaces any earlier timer.
  virtual void after(std::chrono::milliseconds delay, Task task) = 0;
  /// Runs a task on a worker thread, where it may block. Responds with 503 if the queue is full.
  virtual void offload(Task task) = 0;

  /// Runs if the connection is lost before the response is complete, or has been already.
  virtual void on_hang_up(Task task) = 0;
  /// Runs if a shutdown can wait no longer, and must end the response with this refusal. Without
  /// such a task, the refusal goes to refuse().
  virtual void on_cut_off(std::function<void(const Refusal&)> task) = 0;
  /// Gives the access log these figures. Only a task may call it, before it ends the response.
  virtual void report(Figures figures) = 0;
  /// Whether the server is shutting down. A stream with no end of its own should then end.
  [[nodiscard]] virtual bool draining() const = 0;
};

using ExchangePtr = std::shared_ptr<Exchange>;

}  // namespace godwit::http
