#include <algorithm>

#include <fmt/format.h>

#include "api/open_turn.hpp"
#include "base/error.hpp"
#include "godwit/jobs/text.hpp"

namespace godwit::jobs {
namespace {

Request request_for(const TextTask& task, const std::optional<State<ModelState>>& state) {
  const TextSettings& settings = task.settings;
  if (settings.grammar && settings.constraint)
    fail(ErrorCode::InvalidArgument, "a task has both a grammar and a constraint. Give one.");
  Request request{.sampling = settings.sampling,
                  .max_tokens = settings.max_tokens,
                  .stop = settings.stop,
                  .constraint = settings.constraint,
                  .log_probs = settings.log_probs};
  if (state) request.state = state->value;
  if (const auto* prompt = std::get_if<std::string>(&task.input)) {
    if (settings.format || settings.reasoning != Reasoning::Off) {
      fail(ErrorCode::InvalidArgument,
           "a raw prompt has no template, so it takes no format or reasoning. Give messages.");
    }
    request.prompt = *prompt;
  } else {
    const auto* messages = std::get_if<std::vector<Message>>(&task.input);
    request.prompt =
        Chat{messages ? *messages : std::vector<Message>(), settings.format, settings.reasoning};
  }
  return request;
}

Generation submit(const ModelAccessor<Engine>& accessor, const Devices& devices,
                  const Request& request) {
  return accessor.submit([&](Engine& engine) {
    const std::string& own = engine.model().device().id;
    const auto is_own = [&](const std::string& device) {
      return device == own || own.starts_with(device + ':');
    };
    if (!devices.empty() && std::ranges::none_of(devices, is_own)) {
      fail(ErrorCode::InvalidArgument,
           "the job is for {}, but the model is on {}. Name that device, or none.",
           fmt::join(devices, " or "), own);
    }
    return engine.submit(request);
  });
}

/// The catch-up prefill is part of the reply's prompt, so it counts in the usage and timings.
void add_catching_up(const Outcome& earlier, Outcome& outcome) {
  const std::int64_t read = earlier.usage.prompt_tokens - earlier.usage.cached_tokens;
  outcome.usage.cached_tokens = std::max<std::int64_t>(0, outcome.usage.cached_tokens - read);
  outcome.timings.queued += earlier.timings.queued;
  outcome.timings.prompt += earlier.timings.prompt;
}

}  // namespace

Async generate_text(const In<TextTask>& task, const ModelAccessor<Engine>& engine,
                    const Devices& devices, const std::optional<State<ModelState>>& state,
                    const OutStream<Piece>& out, const Waker& waker, const CancelToken& cancel,
                    Outcome& outcome) {
  Request request = request_for(task.value, state);
  std::optional<OpenTurn> turn;
  std::optional<Request> catch_up;
  if (const auto* given = std::get_if<Turn>(&task.value.input))
    catch_up = turn.emplace(*given, request, cancel).catch_up();
  if (const std::optional<Grammar>& grammar = task.value.settings.grammar)
    constrain(request, engine.submit([](Engine& lent) { return lent.model(); }), *grammar);

  for (int left = catch_up ? 2 : 1; left > 0; --left) {
    Generation generation = submit(engine, devices, left == 2 ? *catch_up : request);
    const std::stop_callback on_cancel(cancel, [&] { generation.cancel(); });
    for (bool ended = false; !ended;) {
      std::optional<Event> event = generation.poll();
      if (!event) {
        generation.when_ready(waker);
        co_await waker.woken();
      } else if (const auto* piece = std::get_if<Piece>(&*event)) {
        co_await out.room();
        // Record the piece before emitting it, since its reader may then close the turn.
        const bool added = turn && !cancel.stop_requested();
        if (added) turn->add(piece->text);
        if (!out.emit(*piece) && added) turn->take_back(piece->text.size());
      } else if (const auto* end = std::get_if<Ended>(&*event); end && end->state) {
        turn->remember(*end->state);
        request.shortcut = end->state;
      } else if (auto* last = std::get_if<Outcome>(&*event)) {
        add_catching_up(outcome, *last);
        outcome = std::move(*last);
        ended = true;
      }
    }
    if (outcome.error || outcome.reason == FinishReason::Cancelled) break;
  }
  if (turn)
    turn->end(cancel.stop_requested() && !outcome.error ? FinishReason::Cancelled : outcome.reason);
}

Engine Init<Engine>::init(const std::string& name, const std::string& device) {
  return Engine(Model(name, {.device = device}));
}

TextJobs text_jobs(const std::string& name, const std::string& device) {
  return Builder<Engine>::init(name, device).build(generate_text);
}

TextJobs text_jobs(Engine engine, const Limits& limits) {
  return Builder<Engine>::with_model(std::move(engine)).build(generate_text, limits);
}

}  // namespace godwit::jobs
