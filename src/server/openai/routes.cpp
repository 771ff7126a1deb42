#include "server/openai/routes.hpp"

#include <fmt/core.h>

#include "base/quote.hpp"
#include "server/call_limits.hpp"
#include "server/openai/call.hpp"
#include "server/openai/envelope.hpp"
#include "server/openai/fields.hpp"
#include "server/openai/spelling.hpp"

namespace godwit::server::openai {
namespace {

constexpr std::string_view kModelPath = "/v1/models/";
constexpr std::string_view kResponsePath = "/v1/responses/";

Context context_of(const ServedModel& served, const Services& services) {
  Context context{served.model(), services.settings.limits, services.settings.aliases,
                  &services.responses, served.states()};
  context.aliases.push_back(served.settings().name);
  return context;
}

void serve(const Endpoint& endpoint, const http::ExchangePtr& exchange, const Services& services) {
  const Document body(exchange->request().body, services.settings.limits.json_depth);
  std::shared_ptr<ServedModel> served = services.host.current();
  Call call = endpoint.read(body.root(), context_of(*served, services));
  if (call.writer) {
    services.pump.stream(exchange, served, call.requests, std::move(call.writer));
    return;
  }
  services.pump.whole(exchange, served, call.requests,
                      [render = std::move(call.render)](std::vector<Completed> completed) {
                        return http::Response{.body = render(std::move(completed))};
                      });
}

JsonText describe_model(std::string_view id) {
  static const std::int64_t created = unix_time();
  return object({{"id", id}, {"object", "model"}, {"created", created}, {"owned_by", "godwit"}});
}

JsonText list_models(const http::Request& /*request*/, const Context& context) {
  return object({{"object", "list"}, {"data", array({describe_model(context.model.name())})}});
}

JsonText get_model(const http::Request& request, const Context& context) {
  check_model_name(request.path.substr(kModelPath.size()), context);
  return describe_model(context.model.name());
}

[[noreturn]] void refuse_response(const std::string& id) {
  throw http::Refusal(404, fmt::format("no response {} is stored.", quote(id)), {}, "not_found");
}

JsonText get_response(const http::Request& request, const Context& context) {
  if (request.parameter("stream") == "true")
    throw http::Refusal(400, "a stored response cannot be streamed.", "stream");
  const std::string id = request.path.substr(kResponsePath.size());
  std::optional<StoredResponse> response = context.responses->find(id);
  if (!response) refuse_response(id);
  return JsonText::raw(std::move(response->body));
}

JsonText delete_response(const http::Request& request, const Context& context) {
  const std::string id = request.path.substr(kResponsePath.size());
  if (!context.responses->remove(id)) refuse_response(id);
  return object({{"id", id}, {"object", "response"}, {"deleted", true}});
}

// The three below have vLLM's shapes, which evaluation harnesses know.

JsonText tokenize(const http::Request& request, const Context& context) {
  const Document document(request.body, context.limits.json_depth);
  const Field body = document.root();
  // RWKV's tokenizers have no special tokens to add.
  body.allow_only({"model", "prompt", "content", "add_special_tokens"});
  check_model(body, context);
  const std::string& text = body.either("prompt", "content").string();
  refuse_huge_text(context.model, text, context.limits);
  const Tokens tokens = Spelling(context.model).encode(text);
  if (std::ssize(tokens) > context.limits.prompt_tokens) {
    body["prompt"].refuse(
        fmt::format("has {} tokens, and at most {} (--max-prompt-tokens) are taken", tokens.size(),
                    context.limits.prompt_tokens),
        "context_length_exceeded");
  }
  return object({{"tokens", Items(tokens.begin(), tokens.end())},
                 {"count", tokens.size()},
                 {"max_model_len", context.limits.prompt_tokens}});
}

JsonText detokenize(const http::Request& request, const Context& context) {
  const Document document(request.body, context.limits.json_depth);
  const Field body = document.root();
  body.allow_only({"model", "tokens"});
  check_model(body, context);
  const Tokens tokens = body["tokens"].tokens(context.model.info().vocabulary);
  if (std::ssize(tokens) > context.limits.prompt_tokens) {
    body["tokens"].refuse(
        fmt::format("has more than {} ids (--max-prompt-tokens)", context.limits.prompt_tokens),
        "context_length_exceeded");
  }
  return object({{"prompt", Spelling(context.model).decode_documents(tokens)}});
}

JsonText describe_tokenizer(const http::Request& /*request*/, const Context& context) {
  const bool has_end = Spelling(context.model).has_end_of_text();
  return object({{"eos_token", has_end ? JsonText(Spelling::kEndOfText) : nullptr},
                 {"bos_token", nullptr},
                 {"vocab_size", context.model.info().vocabulary}});
}

}  // namespace

void add_routes(http::Router& router, const Services& services, const http::Route::Guard& guard) {
  for (const Endpoint& endpoint : kEndpoints) {
    const auto handle = [&endpoint, services](const http::ExchangePtr& exchange) {
      serve(endpoint, exchange, services);
    };
    router.add({"POST", endpoint.path, handle, guard});
  }

  const auto add = [&](const char* method, std::string path,
                       JsonText (*answer)(const http::Request&, const Context&)) {
    const auto respond = [answer, services](const http::Request& request) {
      const std::shared_ptr<ServedModel> served = services.host.current();
      return http::Response{.body = answer(request, context_of(*served, services)).text()};
    };
    router.add({method, std::move(path), http::at_once(respond), guard});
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
