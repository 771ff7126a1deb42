#include "server/anthropic/message_writer.hpp"

#include <algorithm>
#include <optional>

#include <fmt/core.h>

#include "server/core/chat_fields.hpp"

namespace godwit::server::anthropic {
namespace {

/// Clients send it back, and nothing checks it.
constexpr const char* kSignature = "Z29kd2l0";

JsonText thinking_block(std::string_view text, std::string_view signature) {
  return object({{"type", "thinking"}, {"thinking", text}, {"signature", signature}});
}

JsonText text_block(std::string_view text) { return object({{"type", "text"}, {"text", text}}); }

JsonText tool_block(const ToolCall& call) {
  return object({{"type", "tool_use"},
                 {"id", new_id("toolu_")},
                 {"name", call.name},
                 {"input", arguments_of(call)}});
}

JsonText write_usage(const MessagePlan& plan, const Usage& usage) {
  const std::int64_t cached = plan.marks_cache ? usage.cached_tokens : 0;
  return object({{"input_tokens", usage.prompt_tokens - cached},
                 {"cache_creation_input_tokens", 0},
                 {"cache_read_input_tokens", cached},
                 {"output_tokens", usage.generated_tokens}});
}

Members write_stop(const MessagePlan& plan, const std::optional<Ended>& end) {
  if (!end) return {{"stop_reason", nullptr}, {"stop_sequence", nullptr}};
  // The template's stop strings end the turn.
  const bool asked = end->stop && std::ranges::count(plan.stop_sequences, *end->stop) > 0;
  const char* reason = end->called_tool                      ? "tool_use"
                       : end->reason == FinishReason::Length ? "max_tokens"
                       : asked                               ? "stop_sequence"
                                                             : "end_turn";
  return {{"stop_reason", reason}, {"stop_sequence", asked ? JsonText(*end->stop) : nullptr}};
}

JsonText message_of(const MessagePlan& plan, const Items& content, const std::optional<Ended>& end,
                    const Usage& usage) {
  return Members{{"id", new_id("msg_")}, {"type", "message"},
                 {"role", "assistant"},  {"model", plan.model},
                 {"content", content},   {"usage", write_usage(plan, usage)}} +
         write_stop(plan, end);
}

class MessageWriter final : public StreamWriter {
 public:
  explicit MessageWriter(MessagePlan plan) : plan_(std::move(plan)) {}

  void begin(std::vector<Tokens> prompts) override {
    usage_.prompt_tokens = std::ssize(prompts.front());
  }

  void add(std::size_t /*request*/, Event event, std::string& out) override {
    if (std::holds_alternative<Started>(event))
      send("message_start", {{"message", message_of(plan_, {}, std::nullopt, usage_)}}, out);
    if (const auto* piece = std::get_if<Piece>(&event)) add_piece(*piece, out);
    if (auto* ended = std::get_if<Ended>(&event)) end_ = std::move(*ended);
    if (const auto* outcome = std::get_if<Outcome>(&event)) usage_ = outcome->usage;
  }

  void finish(std::string& out) override {
    if (open_ == Block::None) open(Block::Text, text_block(""), out);
    close(out);
    send("message_delta",
         {{"delta", write_stop(plan_, end_)}, {"usage", write_usage(plan_, usage_)}}, out);
    send("message_stop", {}, out);
  }

  void fail(const http::Refusal& refusal, std::string& out) override {
    out += fmt::format("event: error\ndata: {}\n\n", explain(refusal));
  }

 private:
  enum class Block { None, Thinking, Text, Call };

  void add_piece(const Piece& piece, std::string& out) {
    if (!piece.reasoning.empty()) {
      if (open_ != Block::Thinking) open(Block::Thinking, thinking_block("", ""), out);
      send_delta("thinking_delta", {"thinking", piece.reasoning}, out);
    }
    if (!piece.text.empty()) {
      if (open_ != Block::Text) open(Block::Text, text_block(""), out);
      send_delta("text_delta", {"text", piece.text}, out);
    }
    const ToolCall& call = piece.tool_call;
    if (!call.name.empty()) open(Block::Call, tool_block({call.name, "{}"}), out);
    if (!call.arguments.empty())
      send_delta("input_json_delta", {"partial_json", call.arguments}, out);
  }

  void open(Block kind, const JsonText& empty, std::string& out) {
    close(out);
    open_ = kind;
    send("content_block_start", {{"index", ++index_}, {"content_block", empty}}, out);
  }

  void close(std::string& out) const {
    if (open_ == Block::Thinking) send_delta("signature_delta", {"signature", kSignature}, out);
    if (open_ != Block::None) send("content_block_stop", {{"index", index_}}, out);
  }

  void send_delta(const char* type, const JsonText::Member& content, std::string& out) const {
    send("content_block_delta", {{"index", index_}, {"delta", object({{"type", type}, content})}},
         out);
  }

  static void send(const char* type, const Members& members, std::string& out) {
    out +=
        fmt::format("event: {}\ndata: {}\n\n", type, object({{"type", type}}).with(members).text());
  }

  MessagePlan plan_;
  Block open_ = Block::None;
  int index_ = -1;
  std::optional<Ended> end_;
  Usage usage_;
};

const char* error_type(int status) {
  switch (status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 404: return "not_found_error";
    case 408: return "timeout_error";
    case 413: return "request_too_large";
    case 503: return "overloaded_error";
    default: return status < 500 ? "invalid_request_error" : "api_error";
  }
}

}  // namespace

JsonText write_message(const MessagePlan& plan, const Result& result) {
  const Answer& answer = result.answers.front();
  Items content;
  if (!answer.reasoning.empty()) content.push_back(thinking_block(answer.reasoning, kSignature));
  if (!answer.text.empty()) content.push_back(text_block(answer.text));
  for (const ToolCall& call : answer.tool_calls) content.push_back(tool_block(call));
  // Programs read the first block without looking.
  if (content.empty()) content.push_back(text_block(""));
  return message_of(plan, content, answer.end, result.outcome.usage);
}

std::unique_ptr<StreamWriter> make_message_writer(MessagePlan plan) {
  return std::make_unique<MessageWriter>(std::move(plan));
}

std::string explain(const http::Refusal& refusal) {
  const JsonText error =
      object({{"type", error_type(refusal.status())}, {"message", refusal.what()}});
  return object({{"type", "error"}, {"error", error}}).text();
}

}  // namespace godwit::server::anthropic
