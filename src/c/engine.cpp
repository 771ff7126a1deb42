// Engines and their streams.

#include "godwit/engine.hpp"

#include <algorithm>
#include <array>

#include "api/roles.hpp"
#include "c/boundary.hpp"
#include "godwit/grammar.hpp"

// NOLINTBEGIN(readability-identifier-naming): godwit.h names them.
struct godwit_engine {
  godwit::Engine engine;
};

struct godwit_stream {
  godwit::Generation generation;
  godwit::Piece piece;
  std::optional<godwit::ModelState> state;
  std::optional<godwit::Outcome> outcome;
  godwit_event event;
};
// NOLINTEND(readability-identifier-naming)

namespace godwit::c {
namespace {

Prompt prompt_of(const godwit_request& given) {
  const std::array<const void*, 3> kinds{given.prompt, given.tokens, given.messages};
  if (std::ranges::count(kinds, nullptr) != 2)
    fail(ErrorCode::InvalidArgument, "a request needs exactly one of prompt, tokens and messages");
  if (given.prompt != nullptr) return std::string(given.prompt);
  if (given.tokens != nullptr) return Tokens(given.tokens, given.tokens + given.token_count);
  Chat chat{.reasoning = given.reasoning != 0 ? Reasoning::On : Reasoning::Off};
  for (const godwit_message& message : std::span(given.messages, given.message_count)) {
    chat.messages.push_back(
        {role_named(text_of(message.role, "role")), text_of(message.content, "content")});
  }
  return chat;
}

Request request_of(const godwit_request* chosen, const Model& model) {
  const auto given = sized<godwit_request>(chosen, "request", GODWIT_REQUEST_INIT,
                                           offsetof(godwit_request, prediction));
  Request request{.prompt = prompt_of(given),
                  .sampling = {.penalties = {given.presence_penalty, given.frequency_penalty},
                               .temperature = given.temperature,
                               .top_k = given.top_k,
                               .top_p = given.top_p,
                               .min_p = given.min_p},
                  .max_tokens = given.max_tokens,
                  .ignore_end_of_text = given.ignore_end_of_text != 0,
                  .keep_state = given.keep_state != 0};
  if (given.seed >= 0) request.sampling.seed = given.seed;
  if (given.prediction != nullptr) request.prediction = given.prediction;
  if (given.state != nullptr) request.state = given.state->state;
  for (const char* stop : array_of(given.stop, given.stop_count, "stop"))
    request.stop.push_back(text_of(stop, "a stop string"));
  for (const auto& [text, kind] : {std::pair(given.json_schema, Grammar::Kind::JsonSchema),
                                   {given.regex, Grammar::Kind::Regex},
                                   {given.kbnf, Grammar::Kind::Kbnf}}) {
    if (text == nullptr) continue;
    if (request.constraint)
      fail(ErrorCode::InvalidArgument,
           "a request can have only one of json_schema, regex and kbnf");
    constrain(request, model, {kind, text});
  }
  return request;
}

EngineOptions engine_options_of(const godwit_engine_options* chosen) {
  const auto given = sized<godwit_engine_options>(chosen, "options", GODWIT_ENGINE_OPTIONS_INIT,
                                                  offsetof(godwit_engine_options, speculate));
  EngineOptions options{.max_batch = given.max_batch,
                        .max_queue = given.max_queue,
                        .speculate = given.speculate != 0 ? Speculation::Auto : Speculation::Off};
  if (given.shared_cache != nullptr) options.shared_cache.address = given.shared_cache;
  if (given.notify != nullptr) {
    options.shared_cache.notify = [given](const std::string& message) {
      given.notify(given.notify_context, message.c_str());
    };
  }
  return options;
}

/// Reads events until the next piece or the outcome.
void advance(godwit_stream& stream) {
  stream.piece = {};
  while (!stream.outcome) {
    Event event = *stream.generation.next();
    if (auto* ended = std::get_if<Ended>(&event)) stream.state = std::move(ended->state);
    if (auto* outcome = std::get_if<Outcome>(&event)) stream.outcome = std::move(*outcome);
    if (auto* piece = std::get_if<Piece>(&event)) {
      stream.piece = std::move(*piece);
      return;
    }
  }
}

godwit_event event_of(const Piece& piece, const std::optional<Outcome>& outcome) {
  godwit_event event{GODWIT_RUNNING,          piece.token ? piece.token->token : -1,
                     piece.text.c_str(),      piece.text.size(),
                     piece.reasoning.c_str(), piece.reasoning.size()};
  if (!outcome) return event;
  if (outcome->error) throw Error(*outcome->error);
  event.finish = GODWIT_FINISH_STOP;
  if (outcome->reason == FinishReason::Length) event.finish = GODWIT_FINISH_LENGTH;
  if (outcome->reason == FinishReason::Cancelled) event.finish = GODWIT_FINISH_CANCELLED;
  event.prompt_tokens = outcome->usage.prompt_tokens;
  event.cached_tokens = outcome->usage.cached_tokens;
  event.generated_tokens = outcome->usage.generated_tokens;
  event.accepted_prediction_tokens = outcome->usage.accepted_prediction_tokens;
  event.rejected_prediction_tokens = outcome->usage.rejected_prediction_tokens;
  event.proposed_tokens = outcome->usage.proposed_tokens;
  event.accepted_tokens = outcome->usage.accepted_tokens;
  return event;
}

}  // namespace
}  // namespace godwit::c

using namespace godwit;
using namespace godwit::c;

godwit_status godwit_engine_new(const godwit_model* model, const godwit_engine_options* options,
                                godwit_engine** engine) {
  return guarded([&] {
    godwit_engine*& result = required(engine, "engine");
    const EngineOptions chosen = options != nullptr ? engine_options_of(options) : EngineOptions{};
    result = new godwit_engine{Engine(required(model, "model").model, chosen)};
  });
}

void godwit_engine_free(godwit_engine* engine) { delete engine; }

godwit_status godwit_generate(godwit_engine* engine, const godwit_request* request,
                              godwit_stream** stream) {
  return guarded([&] {
    godwit_stream*& result = required(stream, "stream");
    Engine& own = required(engine, "engine").engine;
    result = new godwit_stream{own.submit(request_of(request, own.model()))};
  });
}

godwit_status godwit_stream_next(godwit_stream* stream, const godwit_event** event) {
  return guarded([&] {
    const godwit_event*& result = required(event, "event");
    advance(required(stream, "stream"));
    stream->event = event_of(stream->piece, stream->outcome);
    result = &stream->event;
  });
}

void godwit_stream_cancel(godwit_stream* stream) {
  if (stream != nullptr) stream->generation.cancel();
}

godwit_status godwit_stream_get_state(const godwit_stream* stream, godwit_state** state) {
  return guarded([&] {
    godwit_state*& result = required(state, "state");
    if (!required(stream, "stream").state) {
      fail(ErrorCode::InvalidArgument,
           "the stream has no state. Set keep_state in its request, and read it to its end.");
    }
    result = new godwit_state{*stream->state};
  });
}

void godwit_stream_free(godwit_stream* stream) { delete stream; }
