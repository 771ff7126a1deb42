#include "server/openai/schemas.hpp"

#include "engine/sampling_options.hpp"
#include "godwit/request.hpp"
#include "server/core/embedding_fields.hpp"

namespace godwit::server::schema {
namespace {

Fields sampling_fields() {
  Fields fields;
  const Sampling defaults;
  for_each_sampling_option(defaults, [&](const SamplingOption& option, const auto& field) {
    const SamplingOption::Range range = option.http_range.value_or(option.range);
    const auto bounded = [&](const Schema& type) {
      const Schema least = type.least(range.least);
      return range.most < std::numeric_limits<int>::max() ? least.most(range.most) : least;
    };
    const Schema schema = Overloads{
        [&](float value) { return bounded(number()).by_default(value); },
        [&](int value) { return bounded(integer()).by_default(value); },
        [&](bool value) { return boolean().by_default(value); },
        [&](std::optional<float>) { return bounded(number()); },
        [&](const LogitBias&) {
          return map(bounded(number())).with("propertyNames", {{"pattern", "^[0-9]+$"}});
        },
        [&](std::optional<Mirostat>) {
          return any_of({request({{"tau", bounded(number())}, {"rate", bounded(number())}}),
                         integer().with("enum", {0, 2})});
        },
        [&](Seed) { return integer().with("format", "int64"); },
    }(field);
    fields.emplace_back(option.name, schema.describe(option.description));
  });
  return fields;
}

/// Fields of OpenAI's that are known by name, with what becomes of them.
Fields known(std::initializer_list<const char*> names, std::string_view fate) {
  Fields fields;
  for (const char* name : names)
    fields.emplace_back(name, anything().describe(fate).with("deprecated", true));
  return fields;
}

constexpr std::string_view kNeutralOnly = "Not supported: refused unless it asks for nothing.";

Schema token_ids() { return array(integer().least(0)).named("Tokens"); }

Schema prompts() {
  return any_of({string(), token_ids(), array(any_of({string(), token_ids()})).with("minItems", 1)})
      .named("Prompts");
}

Schema tool_calls() {
  const Schema function = object({{"name", string()}, {"arguments", string()}});
  return array(object({{"id", string()}, {"type", constant("function")}, {"function", function}}))
      .named("ToolCalls");
}

Schema messages() {
  const Schema part =
      object({{"type", one_of({"text", "input_text", "output_text"})}, {"text", string()}});
  return array(
             request(
                 {{"role", one_of({"system", "developer", "user", "assistant", "tool"}).required()},
                  {"content", any_of({string(), array(part)})},
                  {"name", string()},
                  {"tool_calls", tool_calls()},
                  {"tool_call_id", string().describe("The call that a tool's message answers.")}})
                 .named("Message"))
      .with("minItems", 1);
}

Schema prediction() {
  return request({{"type", constant("content")},
                  {"content", any_of({string(), array(object())}).required()}})
      .describe(
          "Text that the answer may repeat. It can make the answer faster, and never changes it.");
}

Schema response_format() {
  return request({{"type", one_of({"text", "json_object", "json_schema"}).required()},
                  {"json_schema", request({{"name", string()},
                                           {"strict", boolean()},
                                           {"schema", object().required()}})},
                  {"strict", boolean()},
                  {"schema", object()}})
      .describe(
          "Structured output. Chats put the schema in json_schema, and responses beside the type.")
      .named("Format");
}

Schema reasoning_effort() {
  return one_of({"none", "minimal", "low", "medium", "high", "xhigh", "max"});
}
Schema alternatives() { return integer().least(0).most(Request::kMostAlternatives); }
Fields model_field() {
  return {
      {"model", string().describe("A model's id or alias, or MODEL@ID for one of its states.")}};
}
Fields state_field() { return {{"state", string().describe("The id of an initial state.")}}; }

Fields generation_fields() {
  return model_field() + sampling_fields() + state_field() +
         Fields{{"stream", boolean().by_default(false)},
                {"stream_options", request({{"include_usage", boolean()}})},
                {"n", integer().least(1).by_default(1)},
                {"stop", any_of({string(), array(string())})},
                {"ignore_eos", boolean().by_default(false)},
                {"cache_prompt", boolean().by_default(true)},
                {"cache_salt",
                 string().describe("Only calls with the same key and salt share cached prompts.")},
                {"grammar", string().describe("KBNF that the answer follows.")},
                {"regex", string().describe("What the whole answer matches.")},
                {"min_tokens", integer().least(0)},
                {"stop_token_ids", token_ids()},
                {"include_stop_str_in_output", boolean().by_default(false)},
                {"store", boolean().describe("Whether a response is kept; by default, it is.")},
                {"metadata", map(string())}} +
         known({"user", "safety_identifier", "service_tier", "prompt_cache_key",
                "prompt_cache_options", "prompt_cache_retention"},
               "Ignored: it concerns OpenAI's accounting or caches.");
}

Fields conversation_fields() {
  const Fields function{{"name", string().with("pattern", "^[A-Za-z0-9_.-]{1,128}$").required()},
                        {"description", string()},
                        {"parameters", object().describe("A JSON Schema.")},
                        {"strict", boolean()}};
  const Fields type{{"type", constant("function").required()}};
  const Schema tool =
      any_of({request(type + Fields{{"function", request(function).required()}}),
              request(type + function)})
          .describe("Chats put the function in a member, and responses beside the type.")
          .named("Tool");
  return generation_fields() +
         Fields{{"tools", array(tool)},
                {"tool_choice", any_of({one_of({"auto", "none", "required"}), tool})},
                {"parallel_tool_calls", boolean().by_default(true)},
                {"top_logprobs", alternatives()},
                {"chat_template", one_of({"world", "g1", "rwkv7", "raven"})},
                {"system_name", string()},
                {"user_name", string()},
                {"assistant_name", string()}};
}

Schema token_limit() {
  return integer().least(-1).describe("-1, or too many, is the server's limit.");
}

Fields token_detail_fields() {
  return {{"return_token_ids", boolean().by_default(false)}, {"prompt_logprobs", alternatives()}};
}

Fields ending_fields() {
  return {{"continue_final_message", boolean().by_default(false)},
          {"add_generation_prompt", boolean().by_default(true)}};
}

Fields counts(std::initializer_list<const char*> names) {
  Fields fields;
  for (const char* name : names) fields.emplace_back(name, integer());
  return fields;
}

Schema completion(std::string_view kind, const Fields& choice) {
  const Schema usage =
      object(counts({"prompt_tokens", "completion_tokens", "total_tokens"}) +
             Fields{{"prompt_tokens_details", object(counts({"cached_tokens"}))},
                    {"completion_tokens_details",
                     object(counts({"reasoning_tokens", "accepted_prediction_tokens",
                                    "rejected_prediction_tokens"}))}});
  return object({{"id", string()},
                 {"object", constant(kind)},
                 {"created", integer()},
                 {"model", string()},
                 {"choices", array(object(counts({"index"}) + choice))},
                 {"usage", usage.named("Usage")}});
}

Schema chat_completion() {
  const Fields scored{{"token", string()}, {"logprob", number()}, {"bytes", array(integer())}};
  const Schema token = object(scored + Fields{{"top_logprobs", array(object(scored)).optional()}});
  const Schema message = object({{"role", constant("assistant")},
                                 {"content", string().nullable()},
                                 {"reasoning_content", string().optional()},
                                 {"tool_calls", tool_calls().optional()}});
  return completion("chat.completion",
                    {{"message", message},
                     {"logprobs", object({{"content", array(token.named("LogProb"))}}).nullable()},
                     {"finish_reason", one_of({"stop", "length", "tool_calls"})}})
      .named("ChatCompletion");
}

Schema text_completion() {
  const Schema log_probs = object({{"tokens", array(string())},
                                   {"token_logprobs", array(number().nullable())},
                                   {"top_logprobs", array(map(number()).nullable())},
                                   {"text_offset", array(integer())}});
  return completion("text_completion", {{"text", string()},
                                        {"logprobs", log_probs.nullable()},
                                        {"finish_reason", one_of({"stop", "length"})}})
      .named("Completion");
}

Schema stored_response() {
  const Schema usage = object(counts({"input_tokens", "output_tokens", "total_tokens"}) +
                              Fields{{"input_tokens_details", object(counts({"cached_tokens"}))}});
  return object({{"id", string()},
                 {"object", constant("response")},
                 {"created_at", integer()},
                 {"model", string()},
                 {"status", one_of({"completed", "incomplete"})},
                 {"output", array(object({{"id", string()}, {"type", string()}}))},
                 {"usage", usage}})
      .named("Response");
}

Schema embeddings() {
  const Schema item = object({{"object", constant("embedding")},
                              {"index", integer()},
                              {"embedding", any_of({array(number()), string()})}});
  return object({{"object", constant("list")},
                 {"model", string()},
                 {"data", array(item)},
                 {"usage", object(counts({"prompt_tokens", "total_tokens"}))}})
      .named("Embeddings");
}

Schema ranking() {
  const Schema item = object({{"index", integer()}, {"relevance_score", number()}});
  return object({{"id", string()},
                 {"model", string()},
                 {"results", array(item)},
                 {"usage", object(counts({"prompt_tokens", "total_tokens"}))}})
      .named("Ranking");
}

}  // namespace
}  // namespace godwit::server::schema

namespace godwit::server::openai {

const schema::Schema& chat_schema() {
  using namespace schema;
  static const Schema body =
      request(
          conversation_fields() + token_detail_fields() + ending_fields() +
          Fields{{"messages", messages().required()},
                 {"max_completion_tokens", token_limit()},
                 {"max_tokens", token_limit()},
                 {"logprobs", boolean().by_default(false)},
                 {"reasoning_effort", reasoning_effort()},
                 {"prediction", prediction()},
                 {"response_format", response_format()}} +
          known({"verbosity", "web_search_options"}, "Ignored.") +
          known({"functions", "function_call", "modalities", "audio", "moderation"}, kNeutralOnly))
          .with("examples",
                Json::parse(R"([{"messages": [{"role": "user", "content": "What is a cat?"}]}])"))
          .named("ChatRequest");
  return body;
}

const schema::Schema& completion_schema() {
  using namespace schema;
  static const Schema body = request(generation_fields() + token_detail_fields() +
                                     Fields{{"prompt", prompts().nullable().required()},
                                            {"max_tokens", token_limit().by_default(16)},
                                            {"echo", boolean().by_default(false)},
                                            {"logprobs", alternatives()},
                                            {"best_of", integer().least(1)},
                                            {"response_format", response_format()}} +
                                     known({"suffix"}, kNeutralOnly))
                                 .with("examples", Json::parse(R"([{"prompt": "A cat is"}])"))
                                 .named("CompletionRequest");
  return body;
}

const schema::Schema& response_schema() {
  using namespace schema;
  static const Schema body =
      request(conversation_fields() +
              Fields{{"input", any_of({string(), messages()}).required()},
                     {"instructions", string()},
                     {"previous_response_id", string()},
                     {"max_output_tokens", token_limit()},
                     {"reasoning", request({{"effort", reasoning_effort()}})},
                     {"text", request({{"format", response_format()}})},
                     {"include", array(constant("message.output_text.logprobs"))}} +
              known({"truncation", "max_tool_calls", "context_management"}, "Ignored.") +
              known({"background", "background_options", "conversation", "prompt", "moderation",
                     "image", "access_programs", "storage_routing"},
                    kNeutralOnly))
          .with("examples", Json::parse(R"([{"input": "What is a cat?"}])"))
          .named("ResponseRequest");
  return body;
}

const schema::Schema& embedding_schema() {
  using namespace schema;
  static const Schema body =
      request(model_field() + state_field() + embedding_option_fields() +
              Fields{{"input", prompts().required()},
                     {"encoding_format", one_of({"float", "base64"})},
                     {"dimensions", integer().least(1).describe("Keeps the first so many.")},
                     {"layer", integer().by_default(-1)},
                     {"pooling", one_of({"last", "mean"})},
                     {"normalize", boolean().by_default(true)},
                     {"model_token_ids", boolean().by_default(false).describe(
                                             "Says that ids in `input` are the model's. "
                                             "Without it they are refused.")}} +
              known({"user"}, "Ignored."))
          .with("examples", Json::parse(R"([{"input": "A cat"}])"))
          .named("EmbeddingRequest");
  return body;
}

const schema::Schema& rerank_schema() {
  using namespace schema;
  static const Schema body =
      request(
          model_field() +
          Fields{{"query", string().required()},
                 {"documents",
                  array(any_of({string(), request({{"text", string().required()}})})).required()},
                 {"top_n", integer().least(0).describe("Keeps the best so many; 0 keeps all.")},
                 {"return_documents", boolean().by_default(true)},
                 {"cache_salt", string()}} +
          known({"user"}, "Ignored."))
          .with("examples",
                Json::parse(R"([{"query": "What purrs?", "documents": ["A cat", "A dog"]}])"))
          .named("RerankRequest");
  return body;
}

const schema::Schema& state_schema() {
  using namespace schema;
  static const Schema body =
      request(model_field() +
              Fields{{"id", string().required()},
                     {"prompt", any_of({string(), token_ids()})},
                     {"messages", messages().describe("In place of `prompt`.")},
                     {"tools", array(object())},
                     {"state", string().describe("The id of a state to go on from.")},
                     {"replace", boolean().by_default(false)},
                     {"stream", boolean().by_default(false)},
                     {"cache_salt", string()}})
          .with("examples", Json::parse(R"([{"id": "cats", "prompt": "A cat is"}])"))
          .named("StateRequest");
  return body;
}

const schema::Schema& tokenize_schema() {
  using namespace schema;
  static const Schema body =
      request(model_field() + ending_fields() +
              Fields{{"prompt", string()},
                     {"messages", messages().describe("In place of `prompt`.")},
                     {"tools", array(object())},
                     {"tool_choice", anything()},
                     {"content", string().describe("llama.cpp's name for `prompt`.")}} +
              known({"add_special_tokens"}, "Ignored."));
  return body;
}

const schema::Schema& detokenize_schema() {
  using namespace schema;
  static const Schema body = request(model_field() + Fields{{"tokens", token_ids().required()}});
  return body;
}

namespace {

schema::Schema error_schema() {
  using namespace schema;
  const Schema error = object({{"message", string()},
                               {"type", string()},
                               {"param", string().nullable()},
                               {"code", string().nullable()}});
  return object({{"error", error}}).named("Error");
}

}  // namespace

schema::Api describe_state_api() {
  using namespace schema;
  const Schema state = object(counts({"tokens", "bytes", "created"}) +
                              Fields{{"id", string()},
                                     {"object", constant("state")},
                                     {"model", string()},
                                     {"kind", one_of({"text", "chat", "file", "configured"})}})
                           .named("State");
  const Schema list = object({{"object", constant("list")},
                              {"data", array(state)},
                              {"has_more", boolean()},
                              {"last_id", string().nullable()}});
  const Fields model{{"model", string()}};
  return {"states",
          "States that are kept by name.",
          error_schema(),
          {{"post", "/v1/states", "Read a text or a chat, and keep the state", state_schema(),
            state, kEventStream},
           {.method = "get",
            .path = "/v1/states",
            .summary = "List the caller's states",
            .response = list,
            .query = model + Fields{{"limit", integer().least(1)}, {"after", string()}}},
           {.method = "get",
            .path = "/v1/states/{id}",
            .summary = "Describe a state",
            .response = state,
            .query = model},
           {.method = "delete",
            .path = "/v1/states/{id}",
            .summary = "Delete a state",
            .response = object({{"id", string()}, {"deleted", boolean()}}),
            .query = model},
           {.method = "get",
            .path = "/v1/states/{id}/content",
            .summary = "Fetch a state's file",
            .other_content = kFile,
            .query = model},
           {.method = "put",
            .path = "/v1/states/{id}/content",
            .summary = "Keep a saved or tuned state",
            .response = state,
            .query = model,
            .takes_file = true}}};
}

schema::Api describe_api() {
  using namespace schema;
  const auto key = Operation::Access::ApiKey;
  const Schema model = object({{"id", string()},
                               {"object", constant("model")},
                               {"created", integer()},
                               {"owned_by", string()},
                               {"loaded", boolean()},
                               {"parent", string().nullable()}})
                           .named("Model");
  const Schema served =
      object(counts({"version", "layers", "width", "vocabulary"}) +
             Fields{{"id", string()},
                    {"chat_template", string()},
                    {"reasons", boolean()},
                    {"states", array(object({{"id", string()}, {"name", string()}}))},
                    {"device", object({{"id", string()},
                                       {"name", string()},
                                       {"features", string()},
                                       {"memory", integer()}})}});
  return {"openai",
          "OpenAI's API, and the server's status.",
          error_schema(),
          {{"post", "/v1/chat/completions", "Reply to a conversation", chat_schema(),
            chat_completion(), kEventStream, key, "createChatCompletion"},
           {"post", "/v1/completions", "Continue or score texts", completion_schema(),
            text_completion(), kEventStream, key, "createCompletion"},
           {"post",
            "/v1/embeddings",
            "Give a vector for each text",
            embedding_schema(),
            embeddings(),
            {},
            key,
            "createEmbedding"},
           {"post", "/v1/rerank", "Order documents by their relevance to a query", rerank_schema(),
            ranking(), "", key, "rerank"},
           {"post", "/v1/responses", "Reply, going on from a stored response", response_schema(),
            stored_response(), kEventStream, key, "createResponse"},
           {"get",
            "/v1/responses/{id}",
            "Fetch a stored response",
            {},
            stored_response(),
            {},
            key,
            "getResponse"},
           {"delete",
            "/v1/responses/{id}",
            "Forget a stored response",
            {},
            object({{"id", string()}, {"deleted", boolean()}}),
            {},
            key,
            "deleteResponse"},
           {"get",
            "/v1/models",
            "List the models, and the caller's states as MODEL@ID",
            {},
            object({{"object", constant("list")}, {"data", array(model)}}),
            {},
            key,
            "listModels"},
           {"get", "/v1/models/{model}", "Describe one of those", {}, model, {}, key, "getModel"},
           {"post",
            "/tokenize",
            "Turn a text or a chat into token ids",
            tokenize_schema(),
            object({{"tokens", token_ids()}, {"count", integer()}}),
            {},
            key,
            "tokenize"},
           {"post",
            "/detokenize",
            "Turn token ids into text",
            detokenize_schema(),
            object({{"prompt", string()}}),
            {},
            key,
            "detokenize"},
           {"get",
            "/tokenizer_info",
            "Name the end-of-text token",
            {},
            object({{"eos_token", string().nullable()}, {"vocab_size", integer()}}),
            {},
            key,
            "describeTokenizer"},
           {"get",
            "/default_sampling",
            "Give the sampling of a chat that sets none",
            {},
            object({{"chat", object()}, {"reasoning", object()}, {"tools", object()}}),
            {},
            key,
            "getDefaultSampling"},
           {"get",
            "/server_info",
            "Describe the default model or ?model=NAME, and the caller's way to the admin routes",
            {},
            object({{"version", string()},
                    {"admin", one_of({"open", "token", "closed"})},
                    {"model", served.nullable()}}),
            {},
            key,
            "describeServer"},
           {"get",
            "/health",
            "200 with a model in service, and 503 without",
            {},
            object({{"status", constant("ok")}}),
            {},
            Operation::Access::Anyone,
            "checkHealth"},
           {"get",
            "/metrics",
            "Report in Prometheus's text format",
            {},
            {},
            "text/plain",
            Operation::Access::Anyone,
            "getMetrics"}}};
}

}  // namespace godwit::server::openai
