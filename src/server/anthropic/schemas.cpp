#include "server/anthropic/schemas.hpp"

namespace godwit::server::anthropic {

const schema::Schema& message_schema() {
  using namespace schema;
  static const Schema body = [] {
    const Schema block =
        request({{"type", one_of({"text", "thinking", "tool_use", "tool_result"}).required()},
                 {"text", string()}});
    const Schema content = any_of({string(), array(block)});
    const Schema message = object({{"role", one_of({"user", "assistant"})}, {"content", content}});
    const Schema tool = request({{"name", string().required()},
                                 {"description", string()},
                                 {"input_schema", object()},
                                 {"strict", boolean()}});
    const Schema choice = request({{"type", one_of({"auto", "none", "any", "tool"}).required()},
                                   {"name", string()},
                                   {"disable_parallel_tool_use", boolean()}});
    const Schema format = object({{"type", constant("json_schema")}, {"schema", object()}});
    Fields fields{{"model", string()},
                  {"messages", array(message).with("minItems", 1).required()},
                  {"system", content},
                  {"max_tokens", integer().least(-1)},
                  {"stop_sequences", array(string())},
                  {"stream", boolean().by_default(false)},
                  {"temperature", number().least(0).most(2)},
                  {"top_p", number().least(0).most(1)},
                  {"top_k", integer().least(0)},
                  {"thinking", object({{"type", one_of({"enabled", "adaptive", "disabled"})}})},
                  {"tools", array(tool)},
                  {"tool_choice", choice},
                  {"output_config",
                   request({{"format", format}, {"effort", one_of({"low", "medium", "high"})}})},
                  {"output_format", format.describe("An earlier name for output_config.format.")},
                  {"cache_control", object().describe("Prompts are cached without it too.")},
                  {"cache_salt", string()}};
    for (const char* name : {"metadata", "service_tier"})
      fields.emplace_back(name, anything().describe("Ignored."));
    return request(fields)
        .with("examples", Json::parse(R"([{"messages": [{"role": "user", "content": "Hello"}]}])"))
        .named("MessageRequest");
  }();
  return body;
}

schema::Api describe_api() {
  using namespace schema;
  const auto key = Operation::Access::ApiKey;
  const Schema message =
      object({{"id", string()},
              {"type", constant("message")},
              {"role", constant("assistant")},
              {"model", string()},
              {"content", array(object({{"type", one_of({"thinking", "text", "tool_use"})}}))},
              {"stop_reason", one_of({"end_turn", "max_tokens", "stop_sequence", "tool_use"})},
              {"stop_sequence", string().nullable()},
              {"usage", object({{"input_tokens", integer()}, {"output_tokens", integer()}})}});
  const Schema error = object({{"type", string()}, {"message", string()}});
  return {"anthropic",
          "Anthropic's Messages API.",
          object({{"type", constant("error")}, {"error", error}}).named("AnthropicError"),
          {{"post", "/v1/messages", "Reply to a conversation", message_schema(), message,
            kEventStream, key, "createMessage"},
           {"post", "/v1/messages/count_tokens", "Count the tokens of a conversation's prompt",
            message_schema(), object({{"input_tokens", integer()}}), "", key, "countTokens"}}};
}

}  // namespace godwit::server::anthropic
