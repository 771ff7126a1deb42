#include "server/openai/routes.hpp"

#include <fmt/core.h>

#include "base/quote.hpp"
#include "server/core/call_limits.hpp"
#include "server/core/streaming.hpp"
#include "server/openai/endpoints.hpp"
#include "server/openai/envelope.hpp"
#include "server/openai/fields.hpp"
#include "server/openai/schemas.hpp"
#include "server/openai/token_format.hpp"

namespace godwit::server::openai {
namespace {

constexpr std::string_view kModelPath = "/v1/models/";
constexpr std::string_view kResponsePath = "/v1/responses/";

JsonText describe_model(std::string_view id) {
  static const std::int64_t created = unix_time();
  return object({{"id", id}, {"object", "model"}, {"created", created}, {"owned_by", "godwit"}});
}

JsonText list_models(const http::Request& /*request*/, Services& services) {
  const JsonText model = describe_model(services.models.find()->model().name());
  return object({{"object", "list"}, {"data", array({model})}});
}

JsonText get_model(const http::Request& request, Services& services) {
  const std::string name = request.path.substr(kModelPath.size());
  return describe_model(services.models.find(name)->model().name());
}

[[noreturn]] void refuse_response(const std::string& id) {
  throw http::Refusal(404, fmt::format("no response {} is stored.", quote(id)), {}, "not_found");
}

JsonText get_response(const http::Request& request, Services& services) {
  if (request.parameter("stream") == "true")
    throw http::Refusal(400, "a stored response cannot be streamed.", "stream");
  const std::string id = request.path.substr(kResponsePath.size());
  const CallContext context = services.context(request);
  std::optional<StoredResponse> response = context.responses->find(context.caller.tenant, id);
  if (!response) refuse_response(id);
  return JsonText::raw(std::move(response->body));
}

JsonText delete_response(const http::Request& request, Services& services) {
  const std::string id = request.path.substr(kResponsePath.size());
  const CallContext context = services.context(request);
  if (!context.responses->remove(context.caller.tenant, id)) refuse_response(id);
  return object({{"id", id}, {"object", "response"}, {"deleted", true}});
}

// The three below have vLLM's shapes, which evaluation harnesses know.

JsonText tokenize(const http::Request& request, Services& services) {
  const Document document(request.body, services.settings.limits.json_depth);
  const Field body = document.root();
  const CallContext context = services.context(request, body["model"].string_or(""));
  // RWKV's tokenizers have no special tokens to add.
  body.allow_only(tokenize_schema().field_names());
  const std::string& text = body.either("prompt", "content").string();
  refuse_huge_text(context.model(), text, context.limits());
  const Tokens tokens = TokenFormat(context.model()).encode(text);
  if (std::ssize(tokens) > context.limits().prompt_tokens) {
    body["prompt"].refuse(
        fmt::format("has {} tokens, and at most {} (--max-prompt-tokens) are taken", tokens.size(),
                    context.limits().prompt_tokens),
        "context_length_exceeded");
  }
  return object({{"tokens", Items(tokens.begin(), tokens.end())},
                 {"count", tokens.size()},
                 {"max_model_len", context.limits().prompt_tokens}});
}

JsonText detokenize(const http::Request& request, Services& services) {
  const Document document(request.body, services.settings.limits.json_depth);
  const Field body = document.root();
  const CallContext context = services.context(request, body["model"].string_or(""));
  body.allow_only(detokenize_schema().field_names());
  const Tokens tokens = body["tokens"].tokens(context.model().info().vocabulary);
  if (std::ssize(tokens) > context.limits().prompt_tokens) {
    body["tokens"].refuse(
        fmt::format("has more than {} ids (--max-prompt-tokens)", context.limits().prompt_tokens),
        "context_length_exceeded");
  }
  return object({{"prompt", TokenFormat(context.model()).decode_documents(tokens)}});
}

JsonText describe_tokenizer(const http::Request& request, Services& services) {
  const CallContext context = services.context(request);
  const bool has_end = TokenFormat(context.model()).has_end_of_text();
  return object({{"eos_token", has_end ? JsonText(TokenFormat::kEndOfText) : nullptr},
                 {"bos_token", nullptr},
                 {"vocab_size", context.model().info().vocabulary}});
}

}  // namespace

void add_routes(http::Router& router, Services& services) {
  router.explain("", explain);
  for (const Endpoint& endpoint : kEndpoints) {
    const auto handle = [&endpoint, &services](const http::ExchangePtr& exchange) {
      const Document document(exchange->request().body, services.settings.limits.json_depth);
      const Field body = document.root();
      const CallContext context =
          services.context(exchange->request(), body["model"].string_or(""));
      run_call(exchange, endpoint.read(body, context), context, services.metrics);
    };
    router.add({"POST", endpoint.path, handle, services.api_key_guard()});
  }

  const auto add = [&](const char* method, std::string path,
                       JsonText (*answer)(const http::Request&, Services&)) {
    const auto respond = [answer, &services](const http::Request& request) {
      return http::Response{.body = answer(request, services).text()};
    };
    router.add({method, std::move(path), http::at_once(respond), services.api_key_guard()});
  };
  add("GET", "/v1/models", list_models);
  add("GET", std::string(kModelPath) + '*', get_model);
  add("GET", std::string(kResponsePath) + '*', get_response);
  add("DELETE", std::string(kResponsePath) + '*', delete_response);
  add("POST", "/tokenize", tokenize);
  add("POST", "/detokenize", detokenize);
  add("GET", "/tokenizer_info", describe_tokenizer);
}

}  // namespace godwit::server::openai
