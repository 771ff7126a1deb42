#pragma once

#include <string>
#include <utility>
#include <vector>

namespace godwit::http {

struct Route;

/// Numbers that a handler reports of its work, each under a name that is a literal.
using Figures = std::vector<std::pair<const char*, double>>;

/// What the access log may say of a request. It holds no text that the client chose.
struct AccessRecord {
  /// The status of a request whose client left before its response began, as in nginx's log.
  static constexpr int kClientLeft = 499;

  std::string id;                ///< Also sent as X-Request-Id.
  const Route* route = nullptr;  ///< Null if none matched.
  bool preflight = false;
  int status = kClientLeft;
  std::string error;   ///< A refusal's code, or why the response is incomplete.
  double seconds = 0;  ///< From the request's first byte until its response was complete.
  Figures figures;
};

}  // namespace godwit::http
