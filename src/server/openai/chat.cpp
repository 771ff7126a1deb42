#include <utility>

#include "server/core/chat_fields.hpp"
#include "server/core/sampling_fields.hpp"
#include "server/openai/constraints.hpp"
#include "server/openai/endpoints.hpp"
#include "server/openai/envelope.hpp"
#include "server/openai/fields.hpp"
#include "server/openai/messages.hpp"
#include "server/openai/schemas.hpp"
#include "server/openai/token_details.hpp"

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
  ChatWriter(const Model& model, int answers, bool with_usage,
             std::optional<TokenFormat> token_format, TokenDetails details)
      : ChunkWriter(envelope_of(kIdPrefix, "chat.completion.chunk", model), with_usage),
        token_format_(std::move(token_format)),
        details_(std::move(details)),
        calls_(answers) {}

  void begin(std::vector<Tokens> prompts) override { opening_ = details_.of_prompt(prompts[0]); }

 private:
  void add_to_choice(std::size_t /*request*/, const Event& event, std::string& out) override {
    if (const auto* piece = std::get_if<Piece>(&event)) {
      add_piece(*piece, out);
    } else if (const auto* started = std::get_if<Started>(&event)) {
      send(started->answer, {{"delta", object({{"role", "assistant"}, {"content", ""}})}}, nullptr,
           nullptr, out, std::exchange(opening_, {}));
    } else if (const auto* ended = std::get_if<Ended>(&event)) {
      send(ended->answer, {{"delta", object({})}}, nullptr, finish_reason(*ended), out);
    }
  }

  void add_piece(const Piece& piece, std::string& out) {
    const bool has_token = piece.token && (token_format_ || details_.has_ids());
    const auto tokens = has_token ? std::span(&*piece.token, 1) : std::span<const ScoredToken>();
    Members delta;
    if (!piece.reasoning.empty()) delta.emplace_back("reasoning_content", piece.reasoning);
    if (piece.tool_call != ToolCall{}) {
      if (!piece.tool_call.name.empty()) ++calls_[piece.answer];
      Members call = write_tool_call(piece.tool_call);
      call.emplace(call.begin(), "index", calls_[piece.answer] - 1);
      delta.emplace_back("tool_calls", array({call}));
    }
    if (!piece.text.empty() || (has_token && delta.empty()))
      delta.emplace_back("content", piece.text);
    if (delta.empty()) return;
    send(piece.answer, Members{{"delta", delta}} + details_.of_answer(tokens),
         has_token ? write_log_probs(token_format_, tokens) : nullptr, nullptr, out);
  }

  std::optional<TokenFormat> token_format_;
  TokenDetails details_;
  Members opening_;         ///< What only the first chunk has.
  std::vector<int> calls_;  ///< How many each answer has begun.
};

Members write_choice(std::size_t index, const Answer& answer,
                     const std::optional<TokenFormat>& token_format) {
  Items calls;
  for (const ToolCall& call : answer.tool_calls) calls.emplace_back(write_tool_call(call));
  Members message{{"role", "assistant"},
                  {"content", calls.empty() ? answer.text : text_or_null(answer.text)},
                  {"refusal", nullptr}};
  if (!calls.empty()) message.emplace_back("tool_calls", calls);
  if (!answer.reasoning.empty()) message.emplace_back("reasoning_content", answer.reasoning);
  return {{"index", index},
          {"message", message},
          {"logprobs", write_log_probs(token_format, answer.tokens)},
          {"finish_reason", finish_reason(*answer.end)}};
}

void refuse_unsupported_in_chat(const Field& body, const Chat& chat) {
  for (const Field& modality : body["modalities"].items()) refuse_unless(modality, "text");
  refuse_given(body["audio"], ": this model writes only text");
  refuse_given(body["moderation"], "");
  if (chat.ending == Chat::Ending::History)
    refuse_given(body["add_generation_prompt"], " as false, without continue_final_message");
}

}  // namespace

Call read_chat(const Field& body, const CallContext& context) {
  Request request = read_generation(body, chat_schema().field_names() + chat_setting_names(),
                                    Field::kMostInt, context);
  request.prompt = read_conversation(body, context);
  request.prediction = read_prediction(body["prediction"]);
  refuse_unsupported_in_chat(body, std::get<Chat>(request.prompt));
  body["web_search_options"].pass_over();
  read_constraints(body, body["response_format"], context, request);
  read_sampling(body, context, request);

  const Field top = body["top_logprobs"];
  const int alternatives = top.integer_or(0, 0, Request::kMostAlternatives);
  std::optional<TokenFormat> token_format;
  if (body["logprobs"].boolean_or(false)) {
    request.log_probs = alternatives;
    token_format.emplace(context.model());
  } else if (alternatives > 0) {
    top.refuse("needs logprobs to be true", "invalid_value");
  }

  const TokenDetails details(body, context, request);
  const int answers = request.n;
  Call call;
  call.requests.push_back(std::move(request));
  if (const Streaming streaming = read_streaming(body); streaming.on) {
    call.writer = std::make_unique<ChatWriter>(context.model(), answers, streaming.usage,
                                               token_format, details);
    return call;
  }
  call.render = [envelope = envelope_of(kIdPrefix, "chat.completion", context.model()),
                 token_format, details](std::vector<Completed> completed) {
    auto& [prompt, result] = completed.front();
    const Members of_prompt = details.of_prompt(prompt, result.answers.front().scored);
    Items choices;
    for (Answer& answer : result.answers) {
      details.trim(answer);
      choices.emplace_back(write_choice(choices.size(), answer, token_format) +
                           details.of_answer(answer.tokens));
    }
    return wrap(envelope, choices, total_usage(completed)).with(of_prompt);
  };
  return call;
}

}  // namespace godwit::server::openai
