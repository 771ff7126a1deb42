#include "server/ai00/admin/routes.hpp"

#include "base/ascii.hpp"

namespace godwit::server::ai00 {

http::Route admin_route(const Services& services, std::string method, std::string path,
                        http::Route::Handler handler) {
  return {.method = std::move(method),
          .path = std::move(path),
          .handler = std::move(handler),
          .guard =
              [&services](const http::Request& request) {
                if (const auto refusal = services.admin_gate.refusal(request))
                  throw http::Refusal(*refusal);
              },
          .cross_origin = false};
}

Document parse_body(const http::Request& request, const ServerLimits& limits) {
  const std::string header = lower_case(request.header("content-type").value_or(""));
  if (header.substr(0, header.find(';')).find("json") == std::string::npos)
    throw http::Refusal(400, "the body must be sent with \"Content-Type: application/json\".");
  return {request.body, limits.json_depth};
}

void add_token_route(http::Router& router, Services& services) {
  const auto exchange = [&services](const http::Request& request) -> http::Response {
    const Document document = parse_body(request, services.settings.limits);
    const Field body = document.root();
    const Field secret = body["app_secret"];
    if (!secret.is_string()) secret.refuse("must be a string");  // Without showing what it is.
    if (const auto token = services.admin_gate.exchange(body["app_id"].string(), secret.string())) {
      return {.body = object({{"token", *token}, {"code", 200}, {"message", "SUCCESS"}}).text(),
              .headers = {{"Cache-Control", "no-store"}}};
    }
    return {403,
            object({{"token", nullptr}, {"code", 403}, {"message", "NO-Match AppId and SecretKey"}})
                .text()};
  };
  router.add({.method = "POST",
              .path = "/api/auth/exchange",
              .handler = http::at_once(exchange),
              .guard =
                  [](const http::Request& request) {
                    if (const auto refusal = cross_origin_refusal(request))
                      throw http::Refusal(*refusal);
                  },
              .cross_origin = false,
              .small_body = true});
}

}  // namespace godwit::server::ai00
