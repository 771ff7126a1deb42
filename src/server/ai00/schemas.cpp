#include "server/ai00/schemas.hpp"

#include "server/ai00/config_schema.hpp"

namespace godwit::server::schema {
namespace {

Schema texts() { return any_of({string(), array(string())}).named("Ai00Texts"); }

Schema state() {
  const Fields label{{"name", string()}, {"id", string()}};
  return any_of({string().describe("The id of a state."),
                 request(label + Fields{{"data", array(number()).required()},
                                        {"shape", array(integer()).required()}}),
                 request(label + Fields{{"path", string().required()}})
                     .describe("For administrators.")})
      .named("Ai00State");
}

Fields input_fields() { return {{"input", texts()}, {"state", state()}, {"cache_salt", string()}}; }

Fields generation_fields() {
  const Fields nucleus{{"top_p", number().least(0).by_default(0.5)},
                       {"top_k", integer().least(1).by_default(128)},
                       {"temperature", number().least(0).by_default(1)}};
  const Schema sampler = request(
      nucleus + Fields{{"type", one_of({"Nucleus", "Typical", "Mirostat"}).required()},
                       {"tau", number().least(0)},
                       {"rate", number().least(0).by_default(0.1)},
                       {"presence_penalty", number().by_default(0.3)},
                       {"frequency_penalty", number().by_default(0.3)},
                       {"penalty_decay", number().least(0).most(1).by_default(0.99654026)}});
  return nucleus + Fields{{"max_tokens", integer().least(-1).by_default(256)},
                          {"stop", any_of({texts()}).by_default("\n\n")},
                          {"stream", boolean().by_default(false)},
                          {"state", state()},
                          {"cache_salt", string()},
                          {"bias", map(number())},
                          {"bnf_schema", string()},
                          {"sampler", sampler.named("Ai00Sampler")}};
}

Schema message() {
  return object({{"role", one_of({"System", "User", "Assistant", "Observation", "Tool", "system",
                                  "user", "assistant", "observation", "tool"})},
                 {"content", string()}})
      .named("Ai00Message");
}

Schema usage() {
  return object({{"prompt", integer()},
                 {"completion", integer()},
                 {"total", integer()},
                 {"duration", object({{"secs", integer()}, {"nanos", integer()}})}})
      .named("Ai00Usage");
}

Schema answer() {
  const Schema choice = object({{"index", integer()},
                                {"text", string().optional()},
                                {"message", message().optional()},
                                {"finish_reason", one_of({"stop", "length"})}});
  return object({{"object", string()},
                 {"model", string()},
                 {"choices", array(choice)},
                 {"usage", usage()}})
      .named("Ai00Answer");
}

Schema list_of(const Fields& item) {
  return object({{"object", constant("list")},
                 {"model", string()},
                 {"data", array(object(item))},
                 {"usage", usage().optional()}});
}

Schema model() {
  return object({{"version", one_of({"V4", "V5", "V6", "V7"})},
                 {"num_layer", integer()},
                 {"num_emb", integer()},
                 {"num_hidden", integer()},
                 {"num_vocab", integer()},
                 {"num_head", integer()},
                 {"custom", any_of({string(), object()})}})
      .named("Ai00Model");
}

Schema files() {
  return array(object({{"path", string()},
                       {"name", string()},
                       {"size", integer()},
                       {"sha", string()},
                       {"info", model().nullable()}}))
      .named("Ai00Files");
}

std::vector<Operation> inference_operations() {
  const Schema chat =
      request(generation_fields() +
              Fields{{"messages", any_of({message(), array(message())})},
                     {"names", map(string())},
                     {"template",
                      object({{"record", string()}, {"prefix", string()}, {"sep", string()}})}});
  const Schema chunk = object({{"chunk", string()}, {"embed", array(array(number()))}});
  const Schema info = object({{"reload", ai00::load_request_schema()},
                              {"model", model()},
                              {"states", array(object({{"id", string()}, {"name", string()}}))}});
  const Schema token =
      object({{"token", string().nullable()}, {"code", integer()}, {"message", string()}});
  return {{"post", "/api/oai/chat/completions", "Reply to a conversation", chat, answer(),
           kEventStream},
          {"post", "/api/oai/completions", "Continue a text",
           request(generation_fields() + Fields{{"prompt", texts()}}), answer(), kEventStream},
          {"post", "/api/oai/chooses", "Rank continuations",
           request(input_fields() + Fields{{"choices", array(string())}, {"calibrate", boolean()}}),
           list_of({{"index", integer()},
                    {"rank", integer()},
                    {"choice", string()},
                    {"perplexity", number().nullable()}})},
          {"post", "/api/oai/states", "Give the state after a text", request(input_fields()),
           list_of({{"data", array(number())}, {"shape", array(integer())}})},
          {"post", "/api/oai/embeddings", "Give one layer's vector",
           request(input_fields() + Fields{{"layer", integer().least(0).by_default(0)}}),
           list_of({{"embedding", array(number())}})},
          {"post", "/api/oai/embeds", "Give a vector for each chunk of a text",
           request({{"input", string().required()},
                    {"max_tokens", integer().least(0).by_default(510)},
                    {"prefix", string().by_default("query:")}}),
           object({{"model", string()}, {"data", array(object({{"chunks", array(chunk)}}))}})},
          {"get",
           "/api/oai/models",
           "Name the models and states",
           {},
           object({{"data", array(object({{"object", constant("models")}, {"id", string()}}))}})},
          {"get", "/api/adapters", "List the devices", {}, array(string())},
          {"get", "/api/models/info", "Describe the default model", {}, info},
          {"get",
           "/api/models/state",
           "Send that description twice a second, without end",
           {},
           {},
           kEventStream},
          {"get", "/api/models/list", "List the model folder", {}, files()},
          {.method = "post",
           .path = "/api/auth/exchange",
           .summary = "Exchange an app key for a token",
           .body = object({{"app_id", string()}, {"app_secret", string()}}),
           .response = token,
           .error = any_of({token, object({{"error", object()}})})}};
}

std::vector<Operation> admin_operations() {
  const Fields path{{"path", string().required()}};
  const Schema listing = request(path + Fields{{"is_sha", boolean()}});
  return {
      {"post", "/admin/models/load",
       "Replace the default model. A field left out takes the server's flag, or else its default",
       ai00::load_request_schema()},
      {"get", "/admin/models/unload", "Unload the models"},
      {"post", "/admin/models/unload", "Unload the models"},
      {"post",
       "/admin/models/pull",
       "Download a model, and offer it",
       request({{"model", string().required()}}),
       {},
       kEventStream},
      {"post", "/admin/models/save", "Save the model", request(path)},
      {"post", "/admin/models/state/load", "Add a configured state", ai00::state_file_schema()},
      {"post", "/admin/files/dir", "List a folder", listing, files()},
      {"post", "/admin/files/ls", "List a folder", listing, files()},
      {"post", "/admin/files/unzip", "Replace a folder with an archive's content",
       object(path + Fields{{"output", string()}})},
      {"post", "/admin/files/config/load", "Show a Config.toml, without its secrets", request(path),
       object()},
      {"post", "/admin/files/config/save", "Rewrite a Config.toml",
       object(path + Fields{{"config", object()}})}};
}

}  // namespace
}  // namespace godwit::server::schema

namespace godwit::server::ai00 {

schema::Api describe_api() {
  using namespace schema;
  const Schema error =
      object({{"code", integer()}, {"name", string()}, {"brief", string()}, {"cause", string()}});
  Api api{"ai00", "The routes of ai00_server. Each /api/oai/X also answers at /api/oai/v1/X.",
          object({{"error", error}}).named("Ai00Error"), inference_operations()};
  for (Operation& operation : admin_operations()) {
    operation.access = Operation::Access::Administrator;
    api.operations.push_back(std::move(operation));
  }
  return api;
}

}  // namespace godwit::server::ai00
