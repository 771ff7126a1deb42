#include "server/openai/routes.hpp"

#include <fmt/core.h>

#include "base/quote.hpp"
#include "server/core/handlers.hpp"
#include "server/core/model_list.hpp"
#include "server/core/sampling_fields.hpp"
#include "server/openai/endpoints.hpp"
#include "server/openai/envelope.hpp"
#include "server/openai/state_routes.hpp"
#include "server/openai/tokenizer_routes.hpp"

namespace godwit::server::openai {
namespace {

constexpr std::string_view kModelPath = "/models/";
constexpr std::string_view kResponsePath = "/responses/";

std::string path_after(const http::Request& request, std::string_view part) {
  return request.path.substr(request.path.find(part) + part.size());
}

JsonText describe_model(const ListedModel& listed) {
  return object({{"id", listed.id()},
                 {"object", "model"},
                 {"created", model_time()},
                 {"owned_by", "godwit"},
                 {"loaded", listed.loaded},
                 {"parent", listed.state.empty() ? JsonText() : listed.model->id}});
}

JsonText get_models(const http::Request& request, Services& services) {
  Items models;
  for (const ListedModel& listed : list_models(request, services))
    models.push_back(describe_model(listed));
  return object({{"object", "list"}, {"data", models}});
}

JsonText get_model(const http::Request& request, Services& services) {
  return describe_model(find_listed(request, services, path_after(request, kModelPath)));
}

[[noreturn]] void refuse_response(const std::string& id) {
  throw http::Refusal(404, fmt::format("no response {} is stored.", quote(id)), {}, "not_found");
}

JsonText get_response(const http::Request& request, Services& services) {
  if (request.parameter("stream") == "true")
    throw http::Refusal(400, "a stored response cannot be streamed.", "stream");
  const std::string id = path_after(request, kResponsePath);
  if (id.ends_with("/input_items"))
    throw http::Refusal::lacking(request, "a response's input is not kept as items");
  std::optional<StoredResponse> response = services.responses.find(services.tenant(request), id);
  if (!response) refuse_response(id);
  return JsonText::raw(std::move(response->body));
}

JsonText delete_response(const http::Request& request, Services& services) {
  const std::string id = path_after(request, kResponsePath);
  if (!services.responses.remove(services.tenant(request), id)) refuse_response(id);
  return object({{"id", id}, {"object", "response"}, {"deleted", true}});
}

JsonText describe_sampling(const http::Request& request, Services& services) {
  const Offer model = services.models.resolve(request.parameter("model").value_or("")).model;
  services.models.require_info(*model);
  const auto row = [&](ReplyKind kind) {
    return write_sampling(
        default_sampling(model->settings.defaults, *model->info, model->chat_template, kind));
  };
  return object({{"chat", row({})},
                 {"reasoning", row({.reasons = true})},
                 {"tools", row({.may_call = true})}});
}

void add_lacking_routes(http::Router& router, const std::string& base) {
  const auto lack = [&](const char* method, std::initializer_list<const char*> paths,
                        const char* reason) {
    for (const char* path : paths) router.lack(method, base + path, reason);
  };
  lack("*", {"/audio/*", "/images/*", "/videos*", "/realtime*", "/moderations"},
       "its models only write and embed text");
  lack("*",
       {"/assistants*", "/chat/completions/*", "/containers*", "/conversations*", "/evals*",
        "/files*", "/fine_tuning/*", "/threads*", "/uploads*", "/vector_stores*"},
       "it stores nothing but responses and states");
  lack("GET", {"/chat/completions"}, "it stores no chat completions. To get one, use POST");
  lack("*", {"/batches*"}, "run the file with `godwit batch`");
  lack("POST", {"/responses/*"},
       "a response is created, fetched or deleted. To cancel one, close its connection, and to "
       "count tokens, use /tokenize");
  lack("DELETE", {"/models/*"}, "the server's operator chooses its models");
}

}  // namespace

void add_routes(http::Router& router, Services& services) {
  constexpr std::string_view kBase = "/v1";
  router.explain("", explain);
  // Users often leave /v1 out of an app's base URL.
  for (const std::string& base : {std::string(kBase), std::string()}) {
    for (const Endpoint& endpoint : kEndpoints)
      router.add(call_route(base + (endpoint.path + kBase.size()), endpoint.read, services,
                            endpoint.task));
    const auto below = [&](std::string_view part) { return fmt::format("{}{}*", base, part); };
    router.add(plain_route("GET", base + "/models", get_models, services));
    router.add(plain_route("GET", below(kModelPath), get_model, services));
    router.add(plain_route("GET", below(kResponsePath), get_response, services));
    router.add(plain_route("DELETE", below(kResponsePath), delete_response, services));
    add_state_routes(router, base, services);
    add_lacking_routes(router, base);
  }
  router.add(call_route("/v2/rerank", read_rerank, services, Task::Reranking));
  router.add(plain_route("GET", "/default_sampling", describe_sampling, services));
  add_tokenizer_routes(router, services);
}

}  // namespace godwit::server::openai
