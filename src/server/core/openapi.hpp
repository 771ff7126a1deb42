#pragma once

#include <optional>
#include <span>

#include "server/core/schema.hpp"
#include "server/http/router.hpp"

namespace godwit::server::schema {

/// One route of the OpenAPI document.
struct Operation {
  enum class Access { ApiKey, Anyone, Administrator };

  std::string_view method;  ///< In lower case.
  std::string_view path;    ///< With each parameter in braces.
  std::string_view summary;
  std::optional<Schema> body;
  std::optional<Schema> response;  ///< Unset if it has no JSON body.
  std::string_view
      other_content;  ///< The content type of a stream or text that it may answer with.
  Access access = Access::ApiKey;
  std::string_view id;
  std::optional<Schema> error;  ///< Unset for that of its Api.
  Fields query;
  bool takes_file = false;  ///< In place of a JSON `body`.
};

/// The routes of one dialect.
struct Api {
  std::string_view name;
  std::string_view description;
  Schema error;
  std::vector<Operation> operations;
};

inline constexpr std::string_view kEventStream = "text/event-stream";
inline constexpr std::string_view kFile = "application/octet-stream";

/// Serves one OpenAPI document for all of them, at /openapi.json and where ai00 has its own.
void add_openapi_routes(http::Router& router, std::span<const Api> apis);

}  // namespace godwit::server::schema
