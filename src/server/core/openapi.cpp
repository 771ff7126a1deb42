#include "server/core/openapi.hpp"

#include "server/core/json_text.hpp"

namespace godwit::server::schema {
namespace {

/// Moves each named schema into `components`, and leaves a reference in its place.
void hoist_named(Json& value, Json& components) {
  if (!value.is_structured()) return;
  for (Json& part : value) hoist_named(part, components);
  if (!value.is_object() || !value.value("title", Json()).is_string()) return;
  const std::string name = value["title"];
  components[name] = std::exchange(value, {{"$ref", "#/components/schemas/" + name}});
}

Json describe_operation(const Api& api, const Operation& operation) {
  Json result{{"summary", operation.summary}, {"tags", Json::array({api.name})}};
  if (!operation.id.empty()) result["operationId"] = operation.id;
  if (operation.access != Operation::Access::ApiKey) result["security"] = Json::array();
  if (operation.access == Operation::Access::Administrator)
    result["security"][0]["adminToken"] = Json::array();
  if (const std::string_view path = operation.path; path.find('{') != std::string_view::npos) {
    const std::size_t start = path.find('{') + 1;
    result["parameters"][0] = {{"name", path.substr(start, path.find('}') - start)},
                               {"in", "path"},
                               {"required", true},
                               {"schema", string().json}};
  }
  for (const auto& [name, value] : operation.query)
    result["parameters"].push_back({{"name", name}, {"in", "query"}, {"schema", value.json}});
  if (operation.takes_file) result["requestBody"]["content"][std::string(kFile)] = Json::object();
  if (operation.body) {
    result["requestBody"]["required"] = true;
    result["requestBody"]["content"]["application/json"]["schema"] = operation.body->json;
  }
  Json& success = result["responses"]["200"];
  success["description"] = "Success.";
  if (operation.response)
    success["content"]["application/json"]["schema"] = operation.response->json;
  if (!operation.other_content.empty())
    success["content"][std::string(operation.other_content)] = Json::object();
  Json& failure = result["responses"]["default"];
  failure["description"] = "What was wrong. A 503 comes with Retry-After.";
  failure["content"] = {
      {"application/json", {{"schema", operation.error.value_or(api.error).json}}},
      {"text/plain", Json::object()}};
  return result;
}

Json openapi_document(std::span<const Api> apis) {
  Json document = Json::parse(R"({
    "openapi": "3.1.0",
    "info": {"title": "Godwit", "version": "1", "description": "docs/server.md has the details."},
    "security": [{}, {"apiKey": []}],
    "tags": [],
    "paths": {},
    "components": {"schemas": {}, "securitySchemes": {
      "apiKey": {"type": "http", "scheme": "bearer"},
      "adminToken": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}}}})");
  for (const Api& api : apis) {
    document["tags"].push_back({{"name", api.name}, {"description", api.description}});
    for (const Operation& operation : api.operations) {
      document["paths"][std::string(operation.path)][std::string(operation.method)] =
          describe_operation(api, operation);
    }
  }
  hoist_named(document["paths"], document["components"]["schemas"]);
  return document;
}

}  // namespace

void add_openapi_routes(http::Router& router, std::span<const Api> apis) {
  const auto add = [&](const char* path, const http::Response& response) {
    router.add({.method = "GET",
                .path = path,
                .handler = http::at_once([response](const http::Request&) { return response; }),
                .quick = true});
  };
  const std::string document = JsonText::of(openapi_document(apis)).text();
  for (const char* path : {"/openapi.json", "/api-docs/openapi.json"})
    add(path, {.body = document});
  for (const char* path : {"/api-docs", "/api-docs/"})
    add(path, {302, "", "text/plain", {{"Location", "/api-docs/openapi.json"}}});
}

}  // namespace godwit::server::schema
