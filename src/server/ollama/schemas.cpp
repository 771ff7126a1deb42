#include "server/ollama/schemas.hpp"

#include "godwit/request.hpp"
#include "server/core/embedding_fields.hpp"

namespace godwit::server::schema {
namespace {

Fields model_fields() {
  const Schema ignored = anything().describe("Ignored: the model stays loaded, and has no window.");
  return {{"model", string()}, {"keep_alive", ignored}, {"truncate", ignored}};
}

Fields reply_fields() {
  const Schema options = request({{"num_predict", integer().least(-2)},
                                  {"stop", array(string())},
                                  {"seed", integer()},
                                  {"temperature", number().least(0).most(2)}})
                             .describe("It takes every sampling field of /v1/chat/completions.");
  return model_fields() +
         Fields{{"stream", boolean().by_default(true)},
                {"options", options},
                {"format", any_of({constant("json"), object()})},
                {"think", any_of({boolean(), one_of({"low", "medium", "high"})})},
                {"logprobs", boolean().by_default(false)},
                {"top_logprobs", integer().least(0).most(Request::kMostAlternatives)},
                {"cache_salt", string()}};
}

Schema reply(const Fields& content) {
  return object(Fields{{"model", string()},
                       {"created_at", string()},
                       {"done", boolean()},
                       {"done_reason", one_of({"stop", "length", "load"})}} +
                content);
}

}  // namespace
}  // namespace godwit::server::schema

namespace godwit::server::ollama {

const schema::Schema& chat_schema() {
  using namespace schema;
  static const Schema message =
      request({{"role", one_of({"system", "user", "assistant", "tool"}).required()},
               {"content", string()},
               {"tool_calls", array(object({{"function", object({{"name", string()}})}}))},
               {"tool_name", string()}});
  static const Schema body =
      request(reply_fields() + Fields{{"messages", array(message)}, {"tools", array(object())}});
  return body;
}

const schema::Schema& generate_schema() {
  using namespace schema;
  static const Schema refused = anything().describe("Not supported: refused unless it is empty.");
  static const Schema body =
      request(reply_fields() +
              Fields{{"prompt", string()},
                     {"system", string()},
                     {"raw", boolean().describe("The prompt is continued, without a template.")},
                     {"context", array(integer()).describe("That of an earlier reply.")},
                     {"images", refused},
                     {"suffix", refused},
                     {"template", refused}});
  return body;
}

const schema::Schema& embed_schema() {
  using namespace schema;
  static const Schema body = request(model_fields() + embedding_option_fields() +
                                     Fields{{"input", any_of({string(), array(string())})},
                                            {"dimensions", integer().least(1)},
                                            {"normalize", boolean().by_default(true)},
                                            {"options", anything().describe("Ignored.")}});
  return body;
}

schema::Api describe_api() {
  using namespace schema;
  const auto key = Operation::Access::ApiKey;
  const Schema model = request({{"model", string()}});
  const Schema models = object({{"models", array(object({{"name", string()}}))}});
  const Schema message = object({{"role", constant("assistant")}, {"content", string()}});
  return {
      "ollama",
      "Ollama's API.",
      object({{"error", string()}}).named("OllamaError"),
      {{"post", "/api/chat", "Reply to a conversation", chat_schema(),
        reply({{"message", message}}), kJsonLines, key, "ollamaChat"},
       {"post", "/api/generate", "Reply to a prompt", generate_schema(),
        reply({{"response", string()}}), kJsonLines, key, "ollamaGenerate"},
       {"post", "/api/embed", "Give a vector for each text", embed_schema(),
        object({{"embeddings", array(array(number()))}}), "", key, "ollamaEmbed"},
       {"post", "/api/embeddings", "Give a vector for one text", request({{"prompt", string()}}),
        object({{"embedding", array(number())}}), "", key, "ollamaEmbeddings"},
       {"post", "/api/show", "Describe a model", model, object({{"capabilities", array(string())}}),
        "", key, "ollamaShow"},
       {"get", "/api/tags", "List the models and states", std::nullopt, models, "", key,
        "ollamaTags"},
       {"get", "/api/ps", "List the loaded models", std::nullopt, models, "", key, "ollamaPs"},
       {"get", "/api/version", "Give the version of Ollama's API", std::nullopt,
        object({{"version", string()}}), "", key, "ollamaVersion"}}};
}

}  // namespace godwit::server::ollama
