#include "server/openai/tokenizer_routes.hpp"

#include <fmt/core.h>

#include "server/core/call_limits.hpp"
#include "server/core/chat_fields.hpp"
#include "server/core/handlers.hpp"
#include "server/core/token_format.hpp"
#include "server/openai/messages.hpp"
#include "server/openai/schemas.hpp"

namespace godwit::server::openai {
namespace {

Tokens tokens_of_text(const Field& text, const CallContext& context) {
  refuse_huge_text(context.model(), text.string(), context.limits());
  return TokenFormat(context.model()).encode(text.string());
}

JsonText tokenize(const Field& body, const CallContext& context) {
  // RWKV's tokenizers have no special tokens to add.
  body.check_names(tokenize_schema().field_names() + chat_setting_names());
  const Field text = body.either("prompt", "content");
  const Field messages = body["messages"];
  if (text && messages) messages.refuse("cannot be given together with a prompt", "invalid_value");
  const Tokens tokens = messages ? tokens_of(read_conversation(body, context), context)
                                 : tokens_of_text(text, context);
  if (std::ssize(tokens) > context.limits().prompt_tokens) {
    (messages ? messages : body["prompt"])
        .refuse(fmt::format("has {} tokens, and at most {} (--max-prompt-tokens) are taken",
                            tokens.size(), context.limits().prompt_tokens),
                "context_length_exceeded");
  }
  return object({{"tokens", Items(tokens.begin(), tokens.end())},
                 {"count", tokens.size()},
                 {"max_model_len", context.limits().prompt_tokens}});
}

JsonText detokenize(const Field& body, const CallContext& context) {
  body.check_names(detokenize_schema().field_names());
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

void add_tokenizer_routes(http::Router& router, Services& services) {
  for (const std::string base : {"", "/v1"}) {
    router.add(query_route(base + "/tokenize", tokenize, services));
    router.add(query_route(base + "/detokenize", detokenize, services));
    router.add(plain_route("GET", base + "/tokenizer_info", describe_tokenizer, services));
  }
}

}  // namespace godwit::server::openai
