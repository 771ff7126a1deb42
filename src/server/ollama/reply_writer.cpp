#include "server/ollama/reply_writer.hpp"

#include <cmath>

#include "server/core/chat_fields.hpp"
#include "server/core/stamps.hpp"
#include "server/ollama/messages.hpp"

namespace godwit::server::ollama {
namespace {

/// Ollama sends a call only whole, so one that was cut short is left out.
Items write_calls(const Answer& answer) {
  const std::size_t whole =
      answer.tool_calls.size() - (answer.tool_calls.empty() || answer.end->called_tool ? 0 : 1);
  Items calls;
  for (std::size_t i = 0; i < whole; ++i) {
    const ToolCall& call = answer.tool_calls[i];
    const JsonText function =
        object({{"index", i}, {"name", call.name}, {"arguments", arguments_of(call)}});
    calls.push_back(object({{"id", new_id("call_")}, {"function", function}}));
  }
  return calls;
}

/// A part of an answer, or all of it.
struct Part {
  std::string_view text;
  std::string_view reasoning;
  std::span<const ScoredToken> tokens;
  Items calls;
};

Members write_part(const ReplyPlan& plan, const Part& part, bool done) {
  Members content{{plan.is_chat ? "content" : "response", part.text}};
  if (!part.reasoning.empty()) content.emplace_back("thinking", part.reasoning);
  if (!part.calls.empty()) content.emplace_back("tool_calls", part.calls);
  if (plan.is_chat) content = {{"message", Members{{"role", "assistant"}} + content}};
  if (plan.token_format && !part.tokens.empty())
    content.emplace_back("logprobs", plan.token_format->describe(part.tokens));
  content.emplace_back("done", done);
  return Members{{"model", plan.model}, {"created_at", rfc3339_time()}} + content;
}

Members write_ending(const ReplyPlan& plan, const Result& result) {
  if (result.answers.empty()) return {{"done_reason", "load"}};
  const auto& [queued, prompt, generation] = result.outcome.timings;
  const Usage& usage = result.outcome.usage;
  Members members{
      {"done_reason", result.outcome.reason == FinishReason::Length ? "length" : "stop"},
      {"total_duration", nanoseconds(queued + prompt + generation)},
      {"load_duration", 0},
      {"prompt_eval_count", usage.prompt_tokens},
      {"prompt_eval_duration", nanoseconds(prompt)},
      {"eval_count", usage.generated_tokens},
      {"eval_duration", nanoseconds(generation)}};
  if (plan.history.empty()) return members;
  std::vector<Message> messages = plan.history;
  messages.push_back({Role::Assistant, result.answers.front().text});
  const Tokens context = write_context(messages, *plan.tokenizer);
  members.emplace_back("context", Items(context.begin(), context.end()));
  return members;
}

class ReplyWriter final : public StreamWriter {
 public:
  explicit ReplyWriter(ReplyPlan plan) : plan_(std::move(plan)) {}

  void add(std::size_t /*request*/, Event event, std::string& out) override {
    if (auto* piece = std::get_if<Piece>(&event)) {
      const bool scored = plan_.token_format && piece->token;
      const Part part{piece->text, piece->reasoning, {scored ? &*piece->token : nullptr, scored}};
      if (scored || !part.text.empty() || !part.reasoning.empty())
        send(write_part(plan_, part, false), out);
      piece->token.reset();
    }
    result_.add(std::move(event));
  }

  void finish(std::string& out) override {
    const Items calls = result_.answers.empty() ? Items() : write_calls(result_.answers.front());
    if (!calls.empty()) send(write_part(plan_, {.calls = calls}, false), out);
    send(write_part(plan_, {}, true) + write_ending(plan_, result_), out);
  }

  void fail(const http::Refusal& refusal, std::string& out) override {
    out += explain(refusal) + '\n';
  }

 private:
  static void send(const JsonText& line, std::string& out) { out += line.text() + '\n'; }

  ReplyPlan plan_;
  Result result_;
};

}  // namespace

JsonText write_reply(const ReplyPlan& plan, const Result& result) {
  Part whole;
  for (const Answer& answer : result.answers)
    whole = {answer.text, answer.reasoning, answer.tokens, write_calls(answer)};
  return write_part(plan, whole, true) + write_ending(plan, result);
}

std::unique_ptr<StreamWriter> make_reply_writer(ReplyPlan plan) {
  return std::make_unique<ReplyWriter>(std::move(plan));
}

// Clients divide by these.
std::int64_t nanoseconds(double seconds) { return std::max(std::llround(seconds * 1e9), 1LL); }

std::string explain(const http::Refusal& refusal) {
  return object({{"error", refusal.what()}}).text();
}

}  // namespace godwit::server::ollama
