#pragma once

#include "server/core/services.hpp"

// The routes of the dialects that need an API key. Each waits for its model, and tells the client
// and the log which fields it passed over.

namespace godwit::server {

/// If the handler throws NotLoaded, it is run again once the model is there. No thread waits.
http::Route::Handler waiting_for_model(http::Route::Handler handler, Services& services);

/// Names the fields in the response's header, and in the log.
void report_ignored(const IgnoredFields& ignored, http::Exchange& exchange);

/// A POST whose body is read into a call, which is then run.
http::Route call_route(std::string path, Call (*read)(const Field&, const CallContext&),
                       Services& services, Task task = Task::Text);

/// A POST that is answered without running the model.
http::Route query_route(std::string path, JsonText (*answer)(const Field&, const CallContext&),
                        Services& services);

/// A route that reads no JSON.
http::Route plain_route(std::string method, std::string path,
                        JsonText (*answer)(const http::Request&, Services&), Services& services);

}  // namespace godwit::server
