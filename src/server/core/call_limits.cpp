#include "server/core/call_limits.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "base/integer.hpp"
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
  [[nodiscard]] std::int64_t count() const { return count_; }

 private:
  const Model& model_;
  std::int64_t most_, count_ = 0;
  const char* subject_;
};

/// An early check: the engine counts exactly, but only after tokenising everything.
void refuse_huge_prompt(const Model& model, const Prompt& prompt, const ServerLimits& limits,
                        bool is_only_check) {
  if (const auto* text = std::get_if<std::string>(&prompt)) {
    if (!is_only_check) return refuse_huge_text(model, *text, limits);
    if (std::ssize(*text) > limits.prompt_tokens) TokenCount{model, limits}(*text);
  } else if (const auto* marked = std::get_if<MarkedText>(&prompt)) {
    refuse_huge_text(model, marked->text, limits);
  } else if (const auto* tokens = std::get_if<Tokens>(&prompt)) {
    TokenCount{model, limits}(*tokens);
  } else {
    std::string all;
    for (const Message& message : std::get<Chat>(prompt).messages) {
      all += message.content;
      for (const ToolCall& call : message.tool_calls) all += call.name + call.arguments;
    }
    refuse_huge_text(model, all, limits);
  }
}

void check_counts(const Call& call, const ServerLimits& limits) {
  const std::int64_t copies = std::max<std::int64_t>(std::ssize(call.prompts), 1);
  std::int64_t answers = 0, inputs = 0;
  for (const Request& request : call.requests) {
    const bool only_reads = request.keep_state && request.max_tokens == 0;
    if (only_reads || request.embedding || request.query || !request.candidates.empty()) {
      inputs += copies * std::max<std::int64_t>(std::ssize(request.candidates), 1);
      continue;
    }
    answers += copies * request.n;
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

std::uint64_t bytes_of(const ModelState& state) {
  return state.values().size_bytes() + state.tokens().size_bytes();
}

/// Submits a call's requests one by one, so that it stops at the first that is too much.
class Submitter {
 public:
  explicit Submitter(const CallContext& context) : context_(context) {
    if (context.queue != nullptr) submitted_.charge = context.queue->open(context.caller.tenant);
  }

  void charge(std::uint64_t bytes) const {
    if (submitted_.charge) submitted_.charge->add(bytes);
  }

  void submit(Request& request, std::span<const Prompt> prompts) {
    const Model& model = context_.model();
    for (const Prompt& prompt :
         prompts.empty() ? std::span<const Prompt>(&request.prompt, 1) : prompts)
      refuse_huge_prompt(model, prompt, context_.limits(), is_rewritten(request));
    TokenCount candidates(model, context_.limits(), "the choices together");
    for (const auto& candidate : request.candidates) std::visit(candidates, candidate);
    charge(2 * candidates.count() * sizeof(TokenId));

    // Resolved here, so that the state which is charged for is the one that is used.
    const std::optional<ModelState> state = context_.resolve_state(request.state);
    if (state) request.state = *state;
    charge_settings(request, state);
    const auto take = [&](Generation generation) { add(request, std::move(generation)); };
    prompts.empty() ? take(context_.served->submit(request))
                    : context_.served->submit_each(request, prompts, take);
  }

  SubmittedCall finish() { return std::move(submitted_); }

 private:
  // What the engine and a call's writer take for each of these, roughly.
  static constexpr std::uint64_t kAnswerBytes = 4096;
  static constexpr std::uint64_t kAdjustmentBytes = 12;
  static constexpr std::uint64_t kPenaltyBytes = 64;
  static constexpr std::uint64_t kBytesPerStopByte = 80;
  static constexpr std::uint64_t kBytesPerPredictedByte = 16;

  /// An embedder repeats a short text, which must not count against the limit.
  [[nodiscard]] bool is_rewritten(const Request& request) const {
    return request.embedding && context_.model().info().embedder;
  }

  /// Such a state stays in memory whatever the calls do.
  [[nodiscard]] bool is_configured(const ModelState& state) const {
    return std::ranges::any_of(context_.served->states()->pinned(), [&](const NamedState& pinned) {
      return &pinned.state.data() == &state.data();
    });
  }

  void charge_settings(const Request& request, const std::optional<ModelState>& initial) const {
    if (!submitted_.charge) return;
    std::uint64_t bytes = request.sampling.bias.size() * kAdjustmentBytes +
                          std::min<std::uint64_t>(request.sampling.penalties.history.size(),
                                                  context_.model().info().vocabulary) *
                              kPenaltyBytes;
    bytes += request.stop_tokens.size() * kPenaltyBytes;
    bytes += request.prediction.size() * kBytesPerPredictedByte;
    for (const std::string& stop : request.stop) bytes += stop.size() * kBytesPerStopByte;
    charge(bytes);
    for (const std::optional<ModelState>& state : {initial, request.shortcut}) {
      if (state && !is_configured(*state))
        submitted_.charge->add_shared(state->values().data(), bytes_of(*state));
    }
    if (request.constraint)
      submitted_.charge->add_shared(request.constraint.get(), request.constraint->memory());
  }

  void add(const Request& request, Generation generation) {
    const Tokens& prompt =
        submitted_.generations.emplace_back(std::move(generation)).prompt_tokens();
    if (!is_rewritten(request)) TokenCount{context_.model(), context_.limits()}(prompt);
    // The request and the writer each hold the prompt, and so does each answer that has started.
    const std::uint64_t answers = std::max<std::uint64_t>(request.n, request.candidates.size());
    const std::uint64_t copies = 2 + std::min(answers, most_started_);
    charge(answers * kAnswerBytes + copies * prompt.size() * sizeof(TokenId));

    if (request.sampling.penalties.repetition != 1) {
      const std::uint64_t penalised =
          std::min<std::uint64_t>(prompt.size(), context_.model().info().vocabulary);
      charge((copies - 1) * penalised * kPenaltyBytes);
    }

    if (!request.log_probs) return;
    const std::int64_t listed =
        request.max_tokens + (request.score_prompt ? std::ssize(prompt) : 0);
    log_probs_ += listed * request.n * (*request.log_probs + 1);
    if (log_probs_ > ServerLimits::kLogProbs) {
      throw Refusal(400,
                    fmt::format("the call could give more than {} log-probabilities. Ask for fewer "
                                "tokens, answers or alternatives.",
                                ServerLimits::kLogProbs),
                    "logprobs", "invalid_value");
    }
  }

  const CallContext& context_;
  const std::uint64_t most_started_ = context_.served->max_batch();
  SubmittedCall submitted_;
  std::int64_t log_probs_ = 0;
};

}  // namespace

void refuse_huge_text(const Model& model, std::string_view text, const ServerLimits& limits) {
  // A shorter text is not worth tokenising twice.
  if (std::ssize(text) > std::int64_t{4} * limits.prompt_tokens) TokenCount{model, limits}(text);
}

std::string read_cache_salt(const Field& body) {
  constexpr std::size_t kMostBytes = 1024;
  const Field salt = body["cache_salt"];
  if (salt && salt.string().size() > kMostBytes)
    salt.refuse(fmt::format("may have at most {} bytes", kMostBytes), "invalid_value");
  return salt.string_or("");
}

SubmittedCall submit_call(Call& call, const CallContext& context, std::uint64_t number) try {
  check_counts(call, context.limits());
  Submitter submitter(context);
  submitter.charge(call.held_bytes);
  for (Request& request : call.requests) {
    request.tenant = context.caller.tenant;
    request.call = number;
    submitter.submit(request, call.prompts);
  }
  return submitter.finish();
} catch (const Error& error) {
  // A call with more inputs than the queue holds gets 400 rather than 503: a retry might never
  // help.
  const std::size_t inputs = std::max(call.requests.size(), call.prompts.size());
  const int queue = context.served->settings().engine.max_queue;
  if (error.code() != ErrorCode::Busy || std::cmp_less_equal(inputs, std::max(queue, 2))) throw;
  throw Refusal(400, fmt::format("the call has {} inputs, and only {} may wait (--max-queue).",
                                 inputs, queue));
}

}  // namespace godwit::server
