#include "server/http/router.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/quote.hpp"

namespace godwit::http {
namespace {

/// Higher for a closer match, and 0 for none.
std::size_t closeness(std::string_view pattern, std::string_view path) {
  if (!pattern.ends_with('*')) return pattern == path ? std::string_view::npos : 0;
  return path.starts_with(pattern.substr(0, pattern.size() - 1)) ? pattern.size() : 0;
}

std::string methods_of(const std::vector<const Route*>& routes) {
  std::string methods;
  for (const Route* route : routes) {
    if (route->needs_header == nullptr)
      methods += route->method + (route->method == "GET" ? ", HEAD, " : ", ");
  }
  return methods + "OPTIONS";
}

[[noreturn]] void refuse_path(const Request& request) {
  throw Refusal(
      404,
      fmt::format("nothing answers at {}. /openapi.json lists the routes.", quote(request.path)),
      {}, "unknown_url");
}

}  // namespace

Route::Handler at_once(std::function<Response(const Request&)> answer) {
  return [answer = std::move(answer)](const ExchangePtr& exchange) {
    exchange->respond(answer(exchange->request()));
  };
}

void Router::add(Route route) { routes_.push_back(std::move(route)); }

void Router::lack(std::string method, std::string path, std::string reason) {
  lacking_.push_back({std::move(method), std::move(path), std::move(reason)});
}

void Router::explain(std::string prefix, Explainer explainer) {
  explainers_.emplace_back(std::move(prefix) + '*', std::move(explainer));
}

std::vector<const Route*> Router::routes_of(const std::string& path) const {
  std::vector<const Route*> routes;
  std::size_t best = 1;
  for (const Route& route : routes_) {
    const std::size_t score = closeness(route.path, path);
    if (score < best) continue;
    if (score > std::exchange(best, score)) routes.clear();
    routes.push_back(&route);
  }
  return routes;
}

const Route* Router::match(const Request& request) const {
  const std::vector<const Route*> routes = routes_of(request.path);
  const auto found = std::ranges::find_if(routes, [&](const Route* route) {
    return route->method == request.method &&
           (route->needs_header == nullptr || request.header(route->needs_header));
  });
  return found != routes.end() ? *found : nullptr;
}

void Router::refuse_unmatched(const Request& request) const {
  for (const auto& [method, path, reason] : lacking_) {
    if (closeness(method, request.method) > 0 && closeness(path, request.path) > 0)
      throw Refusal::lacking(request, reason);
  }
  const std::vector<const Route*> routes = routes_of(request.path);
  // A catch-all route does not show that this path exists.
  if (routes.empty() || routes.front()->path == "/*") refuse_path(request);
  throw Refusal(405, fmt::format("{} takes {}, not {}.", quote(request.path), methods_of(routes),
                                 quote(request.method)));
}

Response Router::preflight(const Request& request) const {
  const std::vector<const Route*> routes = routes_of(request.path);
  if (routes.empty()) refuse_path(request);
  Response response{.status = 204, .headers = {{"Allow", methods_of(routes)}}};
  if (is_cross_origin(request)) {
    response.headers.emplace_back("Access-Control-Allow-Methods", methods_of(routes));
    // A wildcard would not cover Authorization.
    response.headers.emplace_back("Access-Control-Allow-Headers",
                                  request.header("access-control-request-headers").value_or("*"));
    response.headers.emplace_back("Access-Control-Max-Age", "3600");
  }
  return response;
}

Response Router::refuse(const Request& request, const Refusal& refusal) const {
  Response response{.status = refusal.status()};
  const std::string path = request.path.empty() ? "/" : request.path;
  const auto score = [&](const auto& explainer) { return closeness(explainer.first, path); };
  const auto best = std::ranges::max_element(explainers_, {}, score);
  if (best != explainers_.end() && score(*best) > 0) response.body = best->second(refusal);

  const int status = refusal.status();
  if (status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (status == 405) response.headers.emplace_back("Allow", methods_of(routes_of(path)));
  if (status == 429 || status == 503) response.headers.emplace_back("Retry-After", "1");
  return response;
}

bool Router::is_cross_origin(const Request& request) const {
  return std::ranges::all_of(routes_of(request.path), &Route::cross_origin);
}

}  // namespace godwit::http
