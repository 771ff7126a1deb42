#include "engine/prepared_request.hpp"

#include <algorithm>
#include <array>
#include <random>

#include "base/error.hpp"
#include "engine/sampling_options.hpp"
#include "engine/speculation/ngram_index.hpp"
#include "runtime/runtime.hpp"
#include "text/chat_prompt.hpp"
#include "text/end_token.hpp"

namespace godwit {
namespace {

constexpr std::size_t kMostStopBytes = 1 << 20;
constexpr std::int64_t kMostScores = 1 << 26;
constexpr auto kRandomSeed = static_cast<std::uint64_t>(-1);

void require(bool holds, std::string_view otherwise) {
  if (!holds) fail(ErrorCode::InvalidArgument, "{}", otherwise);
}

void check_range(std::string_view name, std::int64_t value, std::int64_t least, std::int64_t most) {
  if (value < least || value > most) {
    fail(ErrorCode::InvalidArgument, "{} must be from {} to {}, but is {}", name, least, most,
         value);
  }
}

void check_fields(const Request& request, const ModelInfo& model) {
  check_range("max_tokens", request.max_tokens, 0, std::numeric_limits<int>::max());
  check_range("min_tokens", request.min_tokens, 0, request.max_tokens);
  for (const TokenId token : request.stop_tokens)
    check_range("a stop token", token, 0, model.vocabulary - 1);
  check_range("n", request.n, 1, Request::kMostAnswers);
  check_range("the number of candidates", std::ssize(request.candidates), 0, Request::kMostAnswers);
  check_range("log_probs", request.log_probs.value_or(0), 0, Request::kMostAlternatives);
  std::int64_t stop_bytes = 0;
  for (const std::string& stop : request.stop) stop_bytes += std::ssize(stop);
  check_range("the stop strings' total length", stop_bytes, 0, kMostStopBytes);
  check_sampling(request.sampling, model.vocabulary);

  if (model.embedder && !request.embedding && !request.query) refuse_embedder();
  if (generates(request)) return;
  const std::array kinds{!request.candidates.empty(), request.embedding.has_value(),
                         request.query.has_value()};
  require(
      std::ranges::count(kinds, true) == 1,
      "a request can have only one of candidates, an embedding and a query. Make one for each.");
  require(request.n == 1 && !request.constraint && !request.keep_state && !request.score_prompt,
          "a request for candidates, an embedding or a query generates nothing, so it cannot have "
          "n, a constraint, keep_state or score_prompt");
  if (request.embedding) check_embedding(*request.embedding, model);
  require(!request.query || model.reranker_layers > 0,
          "this model has no reranker. Load an embedder with --reranker.");
}

Tokens checked(Tokens tokens, const LanguageModel& language) {
  for (const TokenId token : tokens) check_token(language.model.definition.program, token);
  return tokens;
}

/// A state that has logits has read text, which the prompt continues.
Tokens encode_prompt(const PreparedRequest& prepared, const Tokenizer& tokenizer,
                     std::string_view text) {
  const bool continues = prepared.initial && prepared.initial->data().logits;
  return continues ? tokenizer.encode_continuation(text) : tokenizer.encode(text);
}

/// A message that spells the end-of-text token must not end the document.
Tokens encode_chat(const PreparedRequest& prepared, const Tokenizer& tokenizer,
                   std::string_view text) {
  return spell_out_end_tokens(tokenizer, encode_prompt(prepared, tokenizer, text));
}

/// Takes the tokens of a whole text, and moves each boundary back to the start of its token.
void set_text(PreparedRequest& prepared, const Tokenizer& tokenizer, Tokens tokens,
              std::span<const std::size_t> boundaries) {
  require(std::ranges::is_sorted(boundaries), "the boundaries of a marked text must rise");
  prepared.prompt = std::move(tokens);
  std::size_t count = 0;
  std::size_t bytes = 0;
  for (const std::size_t boundary : boundaries) {
    for (; count < prepared.prompt.size(); ++count) {
      const std::size_t end = bytes + tokenizer.piece(prepared.prompt[count]).size();
      if (end > boundary) break;
      bytes = end;
    }
    prepared.boundaries.push_back(count);
  }
}

/// Cuts the prompt before the next speaker's name, which starts at `end` in `text`. The tokens'
/// lengths do not tell where that is, since a tokenizer may add, drop or normalise characters.
void keep_history(PreparedRequest& prepared, const Tokenizer& tokenizer, std::string_view text,
                  std::size_t end) {
  Tokens& prompt = prepared.prompt;
  const Tokens speaker = tokenizer.encode_continuation(text.substr(end));
  if (prompt.size() > speaker.size() &&
      std::ranges::equal(std::span(prompt).last(speaker.size()), speaker)) {
    prompt.resize(prompt.size() - speaker.size());
  } else {
    const Tokens alone = encode_chat(prepared, tokenizer, text.substr(0, end));
    prompt.erase(std::ranges::mismatch(prompt, alone).in1, prompt.end());
  }
  for (auto& boundary : prepared.boundaries) boundary = std::min(boundary, prompt.size());
  prepared.boundaries.back() = prompt.size();
}

/// A turn begins after a blank line, so this adds what the text that a state has read lacks of one.
void separate_from(const ModelState& state, const Tokenizer& tokenizer, ChatPrompt& rendered) {
  const std::span read = state.tokens();
  if (read.empty() || read.back() == tokenizer.end_of_text()) return;
  std::string end;
  for (const TokenId token : read.last(std::min<std::size_t>(read.size(), 2)))
    end += tokenizer.piece(token);
  const std::size_t lacking = end.ends_with("\n\n") ? 0 : end.ends_with('\n') ? 1 : 2;
  rendered.text.insert(0, lacking, '\n');
  for (std::size_t& boundary : rendered.boundaries) boundary += lacking;
}

std::shared_ptr<ReplyRules> common_rules(const Request& request, Opening opening,
                                         std::span<const std::string> turn_ends) {
  auto rules = std::make_shared<ReplyRules>(opening, turn_ends, request.stop);
  rules->stop_tokens = {request.stop_tokens.begin(), request.stop_tokens.end()};
  rules->min_tokens = request.min_tokens;
  if (request.include_stop) rules->included_stops = {request.stop.begin(), request.stop.end()};
  rules->includes_stop_tokens = request.include_stop;
  return rules;
}

/// For a prompt that is no chat.
std::shared_ptr<const ReplyRules> plain_rules(const Request& request) {
  auto rules = common_rules(request, Opening::Plain, {});
  rules->trim_start = rules->trim_end = request.trim;
  return rules;
}

std::shared_ptr<const ReplyRules> chat_rules(const Request& request, const Chat& chat,
                                             ChatPrompt rendered) {
  // A constraint knows best where its text ends, and which white space belongs to it.
  const bool free_reply = !request.constraint;
  if (!free_reply && !request.constraint->allows_free_text()) rendered.turn_ends.clear();
  auto rules = common_rules(request, rendered.opening, rendered.turn_ends);
  rules->trim_end = request.trim || free_reply;
  rules->trim_start = request.trim || (free_reply && chat.ending != Chat::Ending::Continue);
  if (chat.offers_tools() && request.constraint) {
    rules->trim_start = true;
    rules->calls.emplace(request.constraint->allows_free_text());
  }
  return rules;
}

void set_prompt(PreparedRequest& prepared, const Prompt& prompt, const Request& request,
                const LanguageModel& language) {
  const Tokenizer& tokenizer = *language.tokenizer;
  if (const auto* chat = std::get_if<Chat>(&prompt)) {
    ChatPrompt rendered = render_chat(*chat, chat->format.value_or(language.chat_template));
    if (prepared.initial) separate_from(*prepared.initial, tokenizer, rendered);
    set_text(prepared, tokenizer, encode_chat(prepared, tokenizer, rendered.text),
             rendered.boundaries);
    if (chat->ending == Chat::Ending::History)
      keep_history(prepared, tokenizer, rendered.text, rendered.boundaries.back());
    prepared.rules = chat_rules(request, *chat, std::move(rendered));
  } else if (const auto* marked = std::get_if<MarkedText>(&prompt)) {
    set_text(prepared, tokenizer, encode_prompt(prepared, tokenizer, marked->text),
             marked->boundaries);
  } else if (const auto* text = std::get_if<std::string>(&prompt)) {
    prepared.prompt = encode_prompt(prepared, tokenizer, *text);
  } else {
    prepared.prompt = checked(std::get<Tokens>(prompt), language);
  }

  prepared.prompt_usage = std::ssize(prepared.prompt);
  const bool resumes = prepared.initial && prepared.initial->data().logits && generates(request);
  if (!prepared.prompt.empty() || resumes) return;
  require(tokenizer.end_of_text().has_value(), "the prompt is empty. Give at least one token.");
  prepared.prompt = {*tokenizer.end_of_text()};
}

/// For a request with an embedding or a query.
void set_embedded_prompt(PreparedRequest& prepared, const Prompt& prompt, const Request& request,
                         const LanguageModel& language) {
  const ModelInfo& model = language.model.definition.info;
  const auto* text = std::get_if<std::string>(&prompt);
  if (request.query) {
    require(text != nullptr, "a document to rerank must be a text");
    set_prompt(prepared, document_text(*text), request, language);
    const Tokens query = language.tokenizer->encode_continuation(query_text(*request.query));
    prepared.boundaries = {prepared.prompt.size()};
    prepared.embedding = plan_reranking(model, prepared.prompt, query);
    prepared.prompt_usage = std::ssize(prepared.prompt);
    return;
  }
  const EmbeddingOptions& options = *request.embedding;
  require(text != nullptr || options.instruction.empty(), "an instruction needs a text to go with");
  require(!model.embedder || text != nullptr || std::holds_alternative<Tokens>(prompt),
          "an embedder takes a text or its tokens");
  set_prompt(prepared, text != nullptr ? instructed(options, *text) : prompt, request, language);
  prepared.embedding = plan_embedding(options, model, prepared.prompt);
}

void set_states(PreparedRequest& prepared, const Request& request, const LanguageModel& language) {
  if (!request.keep_state && !request.shortcut) return;
  prepared.origin =
      origin_of(prepared.initial ? prepared.initial->data().values : language.model.initial_state);
  if (!request.shortcut || prepared.embedding) return;

  const ModelState::Data& shortcut = request.shortcut->data();
  if (shortcut.origin == prepared.origin &&
      std::ranges::mismatch(shortcut.tokens, prepared.prompt).in1 == shortcut.tokens.end())
    prepared.shortcut = request.shortcut;
}

std::shared_ptr<const IndexedText> index_prediction(std::string_view text,
                                                    const Tokenizer& tokenizer) try {
  Tokens tokens = text.empty() ? Tokens{} : tokenizer.encode_continuation(text);
  return tokens.empty() ? nullptr : std::make_shared<IndexedText>(std::move(tokens));
} catch (const Error&) {
  return nullptr;  // The vocabulary cannot spell it. It is only a hint, so that fails no request.
}

std::string cache_scope_of(const Request& request) {
  if (request.tenant.empty() && request.cache_salt.empty()) return {};
  return fmt::format("{}:{}{}", request.tenant.size(), request.tenant, request.cache_salt);
}

}  // namespace

PreparedRequest prepare_request(const Request& request, const LanguageModel& language,
                                const std::optional<ModelState>& initial) {
  return with_prompt(prepare_settings(request, language, initial), request.prompt, request,
                     language);
}

PreparedRequest prepare_settings(const Request& request, const LanguageModel& language,
                                 const std::optional<ModelState>& initial) {
  const ModelInfo& model = language.model.definition.info;
  check_fields(request, model);
  const std::optional<TokenId> end_of_text =
      request.ignore_end_of_text ? std::nullopt : language.tokenizer->end_of_text();
  MinLength length{request.min_tokens, request.stop_tokens};
  if (end_of_text) length.end_tokens.push_back(*end_of_text);
  PreparedRequest prepared{
      .answers = std::max(request.n, static_cast<int>(request.candidates.size())),
      .sampler = std::make_shared<TokenSampler>(request.sampling, 0, 0, length),
      .max_tokens = generates(request) ? request.max_tokens : 0,
      .end_of_text = end_of_text,
      .rules = plain_rules(request),
      .constraint = request.constraint,
      .alternatives = request.log_probs,
      .score_prompt = request.score_prompt,
      .initial = initial,
      .keep_state = request.keep_state,
      .use_cache = request.use_cache,
      .cache_scope = cache_scope_of(request),
      .tenant = request.tenant,
      .call = request.call};
  if (prepared.alternatives)
    prepared.alternatives = std::min(*prepared.alternatives, model.vocabulary);
  prepared.prediction = index_prediction(request.prediction, *language.tokenizer);
  for (const auto& candidate : request.candidates) {
    const auto* text = std::get_if<std::string>(&candidate);
    prepared.candidates.push_back(text != nullptr ? language.tokenizer->encode_continuation(*text)
                                                  : checked(std::get<Tokens>(candidate), language));
  }
  return prepared;
}

PreparedRequest with_prompt(PreparedRequest prepared, const Prompt& prompt, const Request& request,
                            const LanguageModel& language) {
  prepared.seed = request.sampling.seed.value_or(kRandomSeed);
  prepared.repeats = prepared.seed != kRandomSeed || request.sampling.temperature == 0;
  if (prepared.seed == kRandomSeed) {
    thread_local std::random_device entropy;
    prepared.seed = entropy();
  }
  for (const std::optional<ModelState>& state : {prepared.initial, request.shortcut}) {
    if (state) check_belongs(*state, language.model.definition.program, language.fingerprint);
  }
  (request.embedding || request.query ? set_embedded_prompt : set_prompt)(prepared, prompt, request,
                                                                          language);
  set_states(prepared, request, language);
  if (request.sampling.penalties.repetition != 1) {
    auto sampler = std::make_shared<TokenSampler>(*prepared.sampler);
    sampler->read_prompt(std::span(prepared.prompt).first(prepared.prompt_usage));
    prepared.sampler = std::move(sampler);
  }
  if (prepared.score_prompt) {
    check_range(
        "the number of prompt scores (tokens × answers × (1 + log_probs))",
        std::ssize(prepared.prompt) * prepared.answers * (1 + prepared.alternatives.value_or(0)), 0,
        kMostScores);
  }
  return prepared;
}

}  // namespace godwit
