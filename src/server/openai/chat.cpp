#include "server/openai/constraints.hpp"
#include "server/openai/endpoints.hpp"
#include "server/openai/envelope.hpp"
#include "server/openai/fields.hpp"
#include "server/openai/messages.hpp"
#include "server/openai/schemas.hpp"
#include "server/openai/token_format.hpp"

namespace godwit::server::openai {
namespace {

constexpr std::string_view kIdPrefix = "chatcmpl-";

/// `token_format` is unset if no log-probabilities were asked for.
JsonText write_log_probs(const std::optional<TokenFormat>& token_format,
                         std::span<const ScoredToken> tokens) {
  if (!token_format) return nullptr;
  return object({{"content", token_format->describe(tokens)}, {"refusal", nullptr}});
}

const char* finish_reason(const Ended& end) {
  return end.called_tool ? "tool_calls" : name_of(end.reason);
}

/// A whole call, or a part of one. Only the part with the name has an id.
Members write_tool_call(const ToolCall& call) {
  if (call.name.empty()) return {{"function", object({{"arguments", call.arguments}})}};
  return {{"id", new_id("call_")},
          {"type", "function"},
          {"function", object({{"name", call.name}, {"arguments", call.arguments}})}};
}

class ChatWriter final : public ChunkWriter {
 public:
  ChatWriter(const Model& model, bool with_usage, std::optional<TokenFormat> token_format)
      : ChunkWriter(envelope_of(kIdPrefix, "chat.completion.chunk", model), with_usage),
        token_format_(std::move(token_format)) {}

 private:
  void add_to_choice(std::size_t /*request*/, const Event& event, std::string& out) override {
    if (const auto* piece = std::get_if<Piece>(&event)) {
      add_piece(*piece, out);
    } else if (const auto* started = std::get_if<Started>(&event)) {
      send(started->answer, {"delta", object({{"role", "assistant"}, {"content", ""}})}, nullptr,
           nullptr, out);
    } else if (const auto* ended = std::get_if<Ended>(&event)) {
      send(ended->answer, {"delta", object({})}, nullptr, finish_reason(*ended), out);
    }
  }

  void add_piece(const Piece& piece, std::string& out) const {
    const bool scored = token_format_ && piece.token;
    Members delta;
    if (!piece.reasoning.empty()) delta.emplace_back("reasoning_content", piece.reasoning);
    if (piece.tool_call != ToolCall{}) {
      Members call = write_tool_call(piece.tool_call);
      call.emplace(call.begin(), "index", 0);
      delta.emplace_back("tool_calls", array({call}));
    }
    if (!piece.text.empty() || (scored && delta.empty())) delta.emplace_back("content", piece.text);
    if (delta.empty()) return;
    send(piece.answer, {"delta", delta},
         scored ? write_log_probs(token_format_, {&*piece.token, 1}) : nullptr, nullptr, out);
  }

  std::optional<TokenFormat> token_format_;
};

JsonText write_choice(std::size_t index, const Answer& answer,
                      const std::optional<TokenFormat>& token_format) {
  Items calls;
  for (const ToolCall& call : answer.tool_calls) calls.emplace_back(write_tool_call(call));
  Members message{{"role", "assistant"},
                  {"content", calls.empty() ? answer.text : JsonText()},
                  {"refusal", nullptr}};
  if (!calls.empty()) message.emplace_back("tool_calls", calls);
  if (!answer.reasoning.empty()) message.emplace_back("reasoning_content", answer.reasoning);
  return object({{"index", index},
                 {"message", message},
                 {"logprobs", write_log_probs(token_format, answer.tokens)},
                 {"finish_reason", finish_reason(*answer.end)}});
}

Chat read_conversation(const Field& body, const CallContext& context) {
  Chat chat = read_chat_settings(body, body["reasoning_effort"], context);
  const Field messages = body["messages"];
  chat.messages = read_messages(messages);
  if (chat.messages.empty()) messages.refuse("must have at least one message", "empty_array");
  if (const Field go_on = body["continue_final_message"]; go_on.boolean_or(false)) {
    if (chat.messages.back().role != Role::Assistant)
      go_on.refuse("needs the last message to be the assistant's", "invalid_value");
    chat.ending = Chat::Ending::Continue;
  }
  return chat;
}

void refuse_unsupported_in_chat(const Field& body) {
  for (const Field& modality : body["modalities"].items()) refuse_unless(modality, "text");
  refuse_unless(body["verbosity"], "medium");
  refuse_given(body["audio"], ": this model writes only text");
  refuse_given(body["moderation"], "");
  // Even {} turns searching on.
  if (const Field search = body["web_search_options"])
    search.refuse("is not supported", "unsupported_parameter");
}

}  // namespace

Call read_chat(const Field& body, const CallContext& context) {
  body.allow_only(chat_schema().field_names());
  Request request = read_generation(body, context);
  refuse_unsupported_in_chat(body);
  request.prompt = read_conversation(body, context);
  read_constraints(body, body["response_format"], context, request);
  // Some clients send both, for servers that know only one.
  request.max_tokens =
      std::min(read_max_tokens(body["max_completion_tokens"], Field::kMostInt, context),
               read_max_tokens(body["max_tokens"], Field::kMostInt, context));

  const Field top = body["top_logprobs"];
  const int alternatives = top.integer_or(0, 0, Request::kMostAlternatives);
  std::optional<TokenFormat> token_format;
  if (body["logprobs"].boolean_or(false)) {
    request.log_probs = alternatives;
    token_format.emplace(context.model());
  } else if (alternatives > 0) {
    top.refuse("needs logprobs to be true", "invalid_value");
  }

  Call call;
  call.requests.push_back(std::move(request));
  if (const Streaming streaming = read_streaming(body); streaming.on) {
    call.writer = std::make_unique<ChatWriter>(context.model(), streaming.usage, token_format);
    return call;
  }
  call.render = [envelope = envelope_of(kIdPrefix, "chat.completion", context.model()),
                 token_format](const std::vector<Completed>& completed) {
    Items choices;
    for (const Answer& answer : completed.front().result.answers)
      choices.push_back(write_choice(choices.size(), answer, token_format));
    return wrap(envelope, choices, total_usage(completed));
  };
  return call;
}

}  // namespace godwit::server::openai
