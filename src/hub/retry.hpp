#pragma once

#include <chrono>
#include <optional>

#include "hub/http.hpp"

namespace godwit {

/// As http_send(), but asks again where a refusal need not be final:
/// - After 408, 429 or 5xx, up to five times and with huggingface_hub's pauses.
/// - After 401, without the token, since the hub refuses an expired one even for a public file.
[[nodiscard]] std::optional<HttpFailure> http_send_with_retries(const HubConfig& config,
                                                                const HttpRequest& request);

/// The wait that a refusal asks for, by RateLimit or Retry-After.
std::optional<std::chrono::seconds> requested_wait(long status, const HttpHeaders& headers);

}  // namespace godwit
