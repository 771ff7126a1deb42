#include "server/ollama/routes.hpp"

#include "server/core/handlers.hpp"
#include "server/ollama/endpoints.hpp"
#include "server/ollama/reply_writer.hpp"
#include "server/ollama/schemas.hpp"

namespace godwit::server::ollama {
namespace {

/// Apps turn features on by this number, so it is that of the Ollama whose API is served.
JsonText give_version(const http::Request& /*request*/, Services& /*services*/) {
  return object({{"version", "0.13.0"}});
}

/// Unlike a query_route(), it needs no loaded model.
http::Route show_route(Services& services) {
  const auto show = [&services](const http::ExchangePtr& exchange) {
    const Document body(exchange->request().body, services.settings.limits.json_depth);
    JsonText details = show_model(body.root(), exchange->request(), services);
    report_ignored(body.ignored(), *exchange);
    exchange->respond({.body = std::move(details).text()});
  };
  return {"POST", "/api/show", waiting_for_model(show, services), services.api_key_guard()};
}

}  // namespace

void add_routes(http::Router& router, Services& services) {
  for (http::Route route :
       {call_route("/api/chat", read_chat, services),
        call_route("/api/generate", read_generate, services),
        call_route("/api/embed", read_embed, services, Task::Embedding),
        call_route("/api/embeddings", read_embeddings, services, Task::Embedding),
        show_route(services), plain_route("GET", "/api/tags", list_offered, services),
        plain_route("GET", "/api/ps", list_loaded, services),
        plain_route("GET", "/api/version", give_version, services)}) {
    route.stream_type = kJsonLines;
    router.explain(route.path, explain);
    router.add(std::move(route));
  }
  const auto lack = [&](std::initializer_list<std::string> paths, const char* reason) {
    for (const std::string& path : paths) {
      router.lack("*", path + '*', reason);
      router.explain(path, explain);
    }
  };
  lack({"/api/pull", "/api/push", "/api/create", "/api/copy", "/api/delete", "/api/blobs"},
       "models are managed with `godwit pull`, `godwit convert` and `godwit rm`");
  lack({"/api/web_search", "/api/web_fetch"}, "it hosts no tools");
}

}  // namespace godwit::server::ollama
