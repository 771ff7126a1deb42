#include "server/core/call_limits.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "server/http/message.hpp"

namespace godwit::server {
namespace {

using http::Refusal;

/// Counts the tokens of a prompt or of candidates, and throws as soon as the limit is exceeded. The
/// count is a lower bound.
class TokenCount {
 public:
  TokenCount(const Model& model, const ServerLimits& limits, const char* subject = "a prompt")
      : model_(model), most_(limits.prompt_tokens), subject_(subject) {}

  void add(std::int64_t tokens) {
    count_ += tokens;
    if (count_ <= most_) return;
    throw Refusal(
        400, fmt::format("{} may have at most {} tokens (--max-prompt-tokens).", subject_, most_),
        {}, "context_length_exceeded");
  }

  void operator()(std::string_view text) {
    constexpr std::size_t kPieceBytes = 64 << 10;
    constexpr std::int64_t kMostAddedByCut = 256;
    for (; text.size() > kPieceBytes; text.remove_prefix(kPieceBytes))
      add(std::ssize(model_.tokenize(text.substr(0, kPieceBytes))) - kMostAddedByCut);
    add(std::ssize(model_.tokenize(text)));
  }
  void operator()(const Tokens& tokens) { add(std::ssize(tokens)); }

 private:
  const Model& model_;
  std::int64_t most_, count_ = 0;
  const char* subject_;
};

/// An early check: the engine counts exactly, but only after tokenising everything.
void refuse_huge_request(const Model& model, const Request& request, const ServerLimits& limits) {
  if (const auto* text = std::get_if<std::string>(&request.prompt)) {
    refuse_huge_text(model, *text, limits);
  } else if (const auto* marked = std::get_if<MarkedText>(&request.prompt)) {
    refuse_huge_text(model, marked->text, limits);
  } else if (const auto* tokens = std::get_if<Tokens>(&request.prompt)) {
    TokenCount{model, limits}(*tokens);
  } else {
    std::string all;
    for (const Message& message : std::get<Chat>(request.prompt).messages) {
      all += message.content;
      for (const ToolCall& call : message.tool_calls) all += call.name + call.arguments;
    }
    refuse_huge_text(model, all, limits);
  }
  TokenCount candidates(model, limits, "the choices together");
  for (const auto& candidate : request.candidates) std::visit(candidates, candidate);
}

void check_counts(const std::vector<Request>& requests, const ServerLimits& limits) {
  std::int64_t answers = 0, inputs = 0;
  for (const Request& request : requests) {
    const bool only_reads = request.keep_state && request.max_tokens == 0;
    if (only_reads || request.embedding || !request.candidates.empty()) {
      inputs += std::max<std::int64_t>(std::ssize(request.candidates), 1);
      continue;
    }
    answers += request.n;
    if (request.max_tokens > limits.max_tokens) {
      throw Refusal(400,
                    fmt::format("an answer may have at most {} tokens (--max-tokens), not {}.",
                                limits.max_tokens, request.max_tokens),
                    "max_tokens", "invalid_value");
    }
  }
  if (answers > limits.answers) {
    throw Refusal(400,
                  fmt::format("a call may ask for at most {} answers (--max-answers), not {}.",
                              limits.answers, answers),
                  "n", "invalid_value");
  }
  if (inputs > limits.inputs) {
    throw Refusal(400, fmt::format("a call may have at most {} inputs (--max-inputs), not {}.",
                                   limits.inputs, inputs));
  }
}

/// A call with more inputs than the queue holds gets 400 rather than 503: a retry might never help.
Generation submit_one(ServedModel& served, const Request& request, std::size_t inputs) {
  try {
    return served.submit(request);
  } catch (const Error& error) {
    const int queue = served.settings().engine.max_queue;
    if (error.code() != ErrorCode::Busy || std::cmp_less_equal(inputs, std::max(queue, 2))) throw;
    throw Refusal(400, fmt::format("the call has {} inputs, and only {} may wait (--max-queue).",
                                   inputs, queue));
  }
}

}  // namespace

void refuse_huge_text(const Model& model, std::string_view text, const ServerLimits& limits) {
  // A shorter text is not worth tokenising twice.
  if (std::ssize(text) > std::int64_t{4} * limits.prompt_tokens) TokenCount{model, limits}(text);
}

std::vector<Generation> submit_call(const std::vector<Request>& requests,
                                    const CallContext& context) {
  const Model& model = context.model();
  const ServerLimits& limits = context.limits();
  check_counts(requests, limits);
  std::vector<Generation> generations;
  std::int64_t log_probs = 0;
  for (const Request& request : requests) {
    refuse_huge_request(model, request, limits);
    const Tokens& prompt =
        generations.emplace_back(submit_one(*context.served, request, requests.size()))
            .prompt_tokens();
    TokenCount{model, limits}(prompt);
    if (!request.log_probs) continue;
    const std::int64_t listed =
        request.max_tokens + (request.score_prompt ? std::ssize(prompt) : 0);
    log_probs += listed * request.n * (*request.log_probs + 1);
    if (log_probs > ServerLimits::kLogProbs) {
      throw Refusal(400,
                    fmt::format("the call could give more than {} log-probabilities. Ask for fewer "
                                "tokens, answers or alternatives.",
                                ServerLimits::kLogProbs),
                    "logprobs", "invalid_value");
    }
  }
  return generations;
}

}  // namespace godwit::server
