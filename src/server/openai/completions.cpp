#include <algorithm>
#include <limits>
#include <utility>

#include <fmt/core.h>

#include "server/core/call_limits.hpp"
#include "server/core/sampling_fields.hpp"
#include "server/openai/completion_text.hpp"
#include "server/openai/constraints.hpp"
#include "server/openai/endpoints.hpp"
#include "server/openai/envelope.hpp"
#include "server/openai/fields.hpp"
#include "server/openai/schemas.hpp"
#include "server/openai/token_details.hpp"

namespace godwit::server::openai {
namespace {

constexpr int kDefaultTokens = 16;

/// How a call's answers become its choices.
struct ChoiceLayout {
  TokenFormat token_format;
  CompletionText::Options options;
  TokenDetails details;
  std::size_t choices = 1;  ///< For each prompt.
  /// For each prompt. An empty prompt is prefilled as one token, which must not be echoed.
  std::vector<bool> is_empty;

  [[nodiscard]] std::span<const TokenId> shown(std::size_t request, const Tokens& prompt) const {
    return is_empty[request] ? std::span<const TokenId>() : prompt;
  }
};

class CompletionWriter final : public ChunkWriter {
 public:
  CompletionWriter(JsonText envelope, bool with_usage, ChoiceLayout layout)
      : ChunkWriter(std::move(envelope), with_usage), layout_(std::move(layout)) {}

  void begin(std::vector<Tokens> prompts) override {
    prompts_ = std::move(prompts);
    choices_.resize(prompts_.size() * layout_.choices, {{layout_.token_format, layout_.options}});
  }

 private:
  struct Choice {
    CompletionText text;
    bool has_prompt = false;
  };

  void add_to_choice(std::size_t request, const Event& event, std::string& out) override {
    const auto* scored = std::get_if<Scored>(&event);
    const auto* piece = std::get_if<Piece>(&event);
    const auto* ended = std::get_if<Ended>(&event);
    if (!scored && !piece && !ended) return;
    const int answer = scored ? scored->answer : piece ? piece->answer : ended->answer;
    const std::size_t index = request * layout_.choices + answer;
    Choice& choice = choices_.at(index);

    Members details;
    if (!std::exchange(choice.has_prompt, true)) {
      const std::span<const TokenId> prompt = layout_.shown(request, prompts_[request]);
      choice.text.add_prompt(prompt, scored ? scored->tokens : std::span<const ScoredToken>());
      details = layout_.details.of_prompt(prompt);
    }
    if (piece) {
      const auto tokens =
          piece->token ? std::span(&*piece->token, 1) : std::span<const ScoredToken>();
      choice.text.add_answer(piece->text, tokens);
      details = std::move(details) + layout_.details.of_answer(tokens);
    }
    if (!ended && choice.text.empty() && details.empty()) return;
    const JsonText reason = ended ? name_of(ended->reason) : JsonText();
    send(index, Members{{"text", choice.text.take_text()}} + details, choice.text.take_log_probs(),
         reason, out);
  }

  ChoiceLayout layout_;
  std::vector<Tokens> prompts_;
  std::vector<Choice> choices_;
};

double mean_log_prob(const Answer& answer) {
  if (answer.tokens.empty()) return std::numeric_limits<double>::lowest();
  double sum = 0;
  for (const ScoredToken& token : answer.tokens) sum += token.log_prob;
  return sum / static_cast<double>(answer.tokens.size());
}

Items write_choices(std::vector<Completed>& completed, const ChoiceLayout& layout) {
  Items choices;
  for (std::size_t request = 0; request < completed.size(); ++request) {
    std::vector<Answer>& answers = completed[request].result.answers;
    if (answers.size() > layout.choices) {
      std::ranges::stable_sort(answers, std::greater<>(), mean_log_prob);
      answers.resize(layout.choices);
    }
    const std::span<const TokenId> prompt = layout.shown(request, completed[request].prompt);
    const Members of_prompt = layout.details.of_prompt(prompt, answers.front().scored);
    for (Answer& answer : answers) {
      layout.details.trim(answer);
      CompletionText text(layout.token_format, layout.options);
      text.add_prompt(prompt, answer.scored);
      text.add_answer(answer.text, answer.tokens);
      const Members choice{{"index", choices.size()},
                           {"text", text.take_text()},
                           {"logprobs", text.take_log_probs()},
                           {"finish_reason", name_of(answer.end->reason)}};
      choices.emplace_back(choice + layout.details.of_answer(answer.tokens) + of_prompt);
    }
  }
  return choices;
}

void read_best_of(const Field& field, bool streams, const CallContext& context, Request& request) {
  const int count = field.integer_or(request.n, request.n, context.limits().answers);
  if (count == request.n) return;
  if (streams) field.refuse("cannot be streamed, unless it equals n", "invalid_value");
  request.n = count;
  request.log_probs = request.log_probs.value_or(0);
}

/// `repeated` is the field that asks for each choice to repeat its prompt.
void check_echo(const Field& repeated, const std::vector<Prompt>& prompts,
                const ChoiceLayout& layout) {
  std::size_t bytes = 0;
  for (const Prompt& prompt : prompts) {
    if (const auto* text = std::get_if<std::string>(&prompt)) {
      bytes += text->size();
    } else {
      for (const TokenId token : std::get<Tokens>(prompt))
        bytes += layout.token_format.bytes(token).size();
    }
  }
  if (bytes * layout.choices <= ServerLimits::kEchoedBytes) return;
  repeated.refuse(
      fmt::format("may repeat {} bytes of prompts over all choices", ServerLimits::kEchoedBytes),
      "invalid_value");
}

}  // namespace

Call read_completion(const Field& body, const CallContext& context) {
  Request request =
      read_generation(body, completion_schema().field_names(), kDefaultTokens, context);
  refuse_given(body["suffix"], ": RWKV models write only after their prompt");
  read_constraints(body, body["response_format"], context, request);
  read_sampling(body, context, request);
  if (const Field count = body["logprobs"])
    request.log_probs = count.integer(0, Request::kMostAlternatives);

  const CompletionText::Options options{.echo = body["echo"].boolean_or(false),
                                        .log_probs = request.log_probs.has_value()};
  request.score_prompt = options.echo && options.log_probs;
  ChoiceLayout layout{TokenFormat(context.model()), options, TokenDetails(body, context, request),
                      static_cast<std::size_t>(request.n)};
  const Streaming streaming = read_streaming(body);
  read_best_of(body["best_of"], streaming.on, context, request);

  Call call;
  const Field prompts = body["prompt"];
  const bool is_null = !prompts && body.has("prompt");  // As at OpenAI, that starts a document.
  for (Prompt& prompt : is_null ? std::vector<Prompt>(1)
                                : read_prompts(prompts, context.limits().answers, context)) {
    const auto* text = std::get_if<std::string>(&prompt);
    layout.is_empty.push_back(text ? text->empty() : std::get<Tokens>(prompt).empty());
    if (text && text->find(TokenFormat::kEndOfText) != std::string::npos) {
      refuse_huge_text(context.model(), *text, context.limits());
      prompt = layout.token_format.encode(*text);
    }
    call.prompts.push_back(std::move(prompt));
  }
  call.requests.push_back(std::move(request));
  if (options.echo || layout.details.has_ids())
    check_echo(body[options.echo ? "echo" : "return_token_ids"], call.prompts, layout);

  const JsonText envelope = envelope_of("cmpl-", "text_completion", context.model());
  if (streaming.on) {
    call.writer = std::make_unique<CompletionWriter>(envelope, streaming.usage, layout);
  } else {
    call.render = [envelope, layout](std::vector<Completed> completed) {
      return wrap(envelope, write_choices(completed, layout), total_usage(completed));
    };
  }
  return call;
}

}  // namespace godwit::server::openai
