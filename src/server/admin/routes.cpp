#include "server/admin/routes.hpp"

#include <fmt/format.h>

#include "base/ascii.hpp"

namespace godwit::server::admin {

http::Route Context::route(std::string method, std::string path,
                           http::Route::Handler handler) const {
  return {.method = std::move(method),
          .path = std::move(path),
          .handler = std::move(handler),
          .guard = [held = gate](const http::Request& request) { held->admit(request); },
          .cross_origin = false};
}

Document parse_body(const http::Request& request, const Limits& limits) {
  const std::string header = lower_case(request.header("content-type").value_or(""));
  if (header.substr(0, header.find(';')).find("json") == std::string::npos)
    throw http::Refusal(400, "the body must be sent with \"Content-Type: application/json\".");
  return {request.body, limits.json_depth};
}

void add_token_route(http::Router& router, const Context& context) {
  const auto exchange = [context](const http::Request& request) -> http::Response {
    const Document document = parse_body(request, context.settings.limits);
    const Field body = document.root();
    const Field secret = body["app_secret"];
    if (!secret.is_string()) secret.refuse("must be a string");  // Without showing what it is.
    if (const auto token = context.gate->exchange(body["app_id"].string(), secret.string())) {
      return {.body = fmt::format(R"({{"token":"{}","code":200,"message":"SUCCESS"}})", *token),
              .headers = {{"Cache-Control", "no-store"}}};
    }
    return {403, R"({"token":null,"code":403,"message":"NO-Match AppId and SecretKey"})"};
  };
  router.add({.method = "POST",
              .path = "/api/auth/exchange",
              .handler = http::at_once(exchange),
              .guard = refuse_other_origins,
              .cross_origin = false,
              .small_body = true});
}

}  // namespace godwit::server::admin
