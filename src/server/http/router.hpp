#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "server/http/exchange.hpp"
#include "server/http/message.hpp"

namespace godwit::http {

struct Route {
  using Handler = std::function<void(const ExchangePtr&)>;
  using Guard = std::function<void(const Request&)>;

  std::string method;
  std::string path;  ///< A final * matches any rest. The longest match is taken.
  Handler handler;   ///< Runs on a worker, unless `quick`.
  /// Throws to refuse. It runs on the connection's thread, before the body is read.
  Guard guard;
  bool cross_origin = true;  ///< Whether CORS headers let the allowed origins read the response.
  bool quick = false;        ///< The handler never waits, and runs on the connection's thread.
  /// For routes that need no credentials: limits the body to 64 KiB, as for every GET.
  bool small_body = false;
  const char* stream_type = "text/event-stream";
  /// If set, only requests with this header match. Of routes that match alike, the first is taken.
  const char* needs_header = nullptr;
};

/// A handler that has its response by the time it returns.
Route::Handler at_once(std::function<Response(const Request&)> answer);

class Router {
 public:
  using Explainer = std::function<std::string(const Refusal&)>;

  void add(Route route);
  /// Names a route of an API that this server lacks; the method may be *. A request that matches
  /// it, and no route, gets 404 with the `reason`.
  void lack(std::string method, std::string path, std::string reason);
  /// Sets the writer of error bodies for paths with this prefix. The longest prefix wins.
  void explain(std::string prefix, Explainer explainer);

  /// Null if no route has the request's path and method.
  [[nodiscard]] const Route* match(const Request& request) const;
  /// Throws a Refusal with 404 or 405.
  [[noreturn]] void refuse_unmatched(const Request& request) const;
  /// The response to a CORS preflight request.
  [[nodiscard]] Response preflight(const Request& request) const;
  [[nodiscard]] Response refuse(const Request& request, const Refusal& refusal) const;
  /// Whether pages of other origins may read the response to this request.
  [[nodiscard]] bool is_cross_origin(const Request& request) const;

 private:
  struct Lacking {
    std::string method, path, reason;
  };

  /// The routes, of any method, that match the path best.
  [[nodiscard]] std::vector<const Route*> routes_of(const std::string& path) const;

  std::vector<Route> routes_;
  std::vector<std::pair<std::string, Explainer>> explainers_;
  std::vector<Lacking> lacking_;
};

}  // namespace godwit::http
