#pragma once

#include "server/core/services.hpp"

// The routes of the dialects that name a model in the body, and need an API key. Each tells the
// client and the log which fields it passed over.

namespace godwit::server {

/// A POST whose body is read into a call, which is then run.
http::Route call_route(std::string path, Call (*read)(const Field&, const CallContext&),
                       Services& services);

/// A POST that is answered without running the model.
http::Route query_route(std::string path, JsonText (*answer)(const Field&, const CallContext&),
                        Services& services);

/// A route that reads no body.
http::Route plain_route(std::string method, std::string path,
                        JsonText (*answer)(const http::Request&, Services&), Services& services);

}  // namespace godwit::server
