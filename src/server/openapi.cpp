#include "server/openapi.hpp"

#include <embedded/ai00_openapi_document.hpp>
#include <embedded/openapi_document.hpp>
#include <nlohmann/json.hpp>

#include "base/byte_source.hpp"
#include "server/core/json_text.hpp"

namespace godwit::server {

void add_openapi_routes(http::Router& router) {
  Json document = Json::parse(Bytes{embedded::openapi_document()}.text());
  document.merge_patch(Json::parse(Bytes{embedded::ai00_openapi_document()}.text()));
  const auto add = [&](const char* path, const http::Response& response) {
    router.add({.method = "GET",
                .path = path,
                .handler = http::at_once([response](const http::Request&) { return response; }),
                .quick = true});
  };
  for (const char* path : {"/openapi.json", "/api-docs/openapi.json"})
    add(path, {.body = JsonText::of(document).text()});
  for (const char* path : {"/api-docs", "/api-docs/"})
    add(path, {302, "", "text/plain", {{"Location", "/api-docs/openapi.json"}}});
}

}  // namespace godwit::server
