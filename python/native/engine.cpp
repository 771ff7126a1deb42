// Engines, requests and their events.

#include "godwit/engine.hpp"

#include <condition_variable>
#include <mutex>
#include <thread>
#include <tuple>

#include <nanobind/stl/tuple.h>

#include "api/roles.hpp"
#include "base/quote.hpp"
#include "binding.hpp"
#include "engine/sampling_options.hpp"
#include "godwit/grammar.hpp"

namespace godwit::python {
namespace {

/// Tells Python which streams have events. An engine's thread rings it, and never needs the GIL.
class Bell {
 public:
  [[nodiscard]] std::function<void()> ringer(std::int64_t id) const {
    return [shared = shared_, id] {
      const std::lock_guard lock(shared->mutex);
      shared->ids.push_back(id);
      shared->rung.notify_one();
    };
  }
  [[nodiscard]] std::vector<std::int64_t> wait(double seconds) const {
    std::unique_lock lock(shared_->mutex);
    shared_->rung.wait_for(lock, std::chrono::duration<double>(seconds),
                           [this] { return !shared_->ids.empty(); });
    return std::exchange(shared_->ids, {});
  }

 private:
  struct Shared {
    std::mutex mutex;
    std::condition_variable rung;
    std::vector<std::int64_t> ids;
  };

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

/// Its threads may be waiting for the GIL, in a hook or to log, so it never ends under the GIL.
class EngineHandle {
 public:
  EngineHandle(const Model& model, const nb::dict& keywords) {
    EngineOptions options;
    Keywords given(keywords);
    given.take("max_batch", options.max_batch);
    given.take("max_queue", options.max_queue);
    given.take("device_cache_bytes", options.device_cache_bytes);
    given.take("host_cache_bytes", options.host_cache_bytes);
    if (std::filesystem::path address; given.take("shared_cache", address))
      options.shared_cache.address = address.string();
    given.take("shared_cache_bytes", options.shared_cache.bytes);
    given.take("shared_cache_timeout", options.shared_cache.timeout_seconds);
    given.take("shared_cache_tokens", options.shared_cache.least_tokens);
    if (std::string mode; given.take("speculate", mode)) {
      if (mode != "auto" && mode != "off")
        fail(ErrorCode::InvalidArgument, "speculate must be auto or off, but is {}", quote(mode));
      options.speculate = mode == "off" ? Speculation::Off : Speculation::Auto;
    }
    given.finish();
    options.shared_cache.notify = logger("warning");
    const nb::gil_scoped_release release;
    engine_ = std::make_shared<Engine>(model, options);
  }
  EngineHandle(const EngineHandle&) = delete;
  EngineHandle& operator=(const EngineHandle&) = delete;
  ~EngineHandle() { close(); }

  void close() {
    std::shared_ptr<Engine> engine = std::exchange(engine_, nullptr);
    // A collection of garbage there could make a thread wait for itself.
    if (Callback::on_this_thread()) {
      std::thread([last = std::move(engine)] {}).detach();
      return;
    }
    const nb::gil_scoped_release release;
    engine.reset();
  }

  /// Runs `action(engine)` without the GIL, though another thread may close it meanwhile.
  auto use(const auto& action) const {
    std::shared_ptr<Engine> engine = engine_;
    if (!engine) fail(ErrorCode::InvalidArgument, "the model has been closed");
    const nb::gil_scoped_release release;
    const std::shared_ptr<Engine> held = std::move(engine);
    return action(*held);
  }

 private:
  std::shared_ptr<Engine> engine_;
};

/// A role, a content, and the name and arguments of each call.
using Messages = std::vector<
    std::tuple<std::string, std::string, std::vector<std::pair<std::string, std::string>>>>;

void take_tools(Keywords& given, Chat& chat) {
  std::vector<std::tuple<std::string, std::string, std::string, bool>> tools;
  given.take("tools", tools);
  for (const auto& [name, description, parameters, strict] : tools)
    chat.tools.push_back({name, description, parameters, strict});
  given.take("parallel_tool_calls", chat.parallel_tool_calls);
  given.take("allowed_tools", chat.allowed_tools);
  std::string choice = "auto";
  given.take("tool_choice", choice);
  if (choice != "auto" && choice != "none" && choice != "required") {
    fail(ErrorCode::InvalidArgument, "tool_choice must be auto, none or required, but is {}",
         quote(choice));
  }
  if (choice != "auto")
    chat.tool_choice = choice == "none" ? ToolChoice::None : ToolChoice::Required;
}

Chat chat_of(Keywords& given, const Messages& messages) {
  Chat chat;
  for (const auto& [role, content, calls] : messages) {
    Message& message = chat.messages.emplace_back(Message{role_named(role), content});
    for (const auto& [name, arguments] : calls) message.tool_calls.push_back({name, arguments});
  }
  take_tools(given, chat);
  if (bool on = false; given.take("reasoning", on) && on) chat.reasoning = Reasoning::On;
  if (bool on = false; given.take("continue_final_message", on) && on)
    chat.ending = Chat::Ending::Continue;
  return chat;
}

void take_sampling(Keywords& given, Sampling& sampling) {
  using Option = const SamplingOption&;
  for_each_sampling_option(
      sampling,
      Overloads{[&](Option option, auto& field) { given.take(option.name, field); },
                [&](Option option, std::optional<Mirostat>& mirostat) {
                  if (nb::dict fields; given.take(option.name, fields)) {
                    Keywords parts(fields);
                    parts.take("tau", mirostat.emplace().tau);
                    parts.take("rate", mirostat->rate);
                    parts.finish();
                  }
                },
                [&](Option option, Seed& seed) {
                  // As at the server, a negative seed stands for its 64 bits.
                  if (std::variant<std::uint64_t, std::int64_t> value;
                      given.take(option.name, value))
                    std::visit([&](auto bits) { seed = static_cast<std::uint64_t>(bits); }, value);
                }});
}

std::optional<Grammar> take_grammar(Keywords& given) {
  std::optional<Grammar> grammar;
  for (const auto& [name, kind] : {std::pair("schema", Grammar::Kind::JsonSchema),
                                   {"regex", Grammar::Kind::Regex},
                                   {"grammar", Grammar::Kind::Kbnf}}) {
    std::string text;
    if (!given.take(name, text)) continue;
    if (grammar) fail(ErrorCode::InvalidArgument, "give only one of schema, regex and grammar");
    grammar = {kind, std::move(text)};
  }
  return grammar;
}

Generation submit(const EngineHandle& handle, const nb::dict& keywords) {
  Request request;
  Keywords given(keywords);
  if (std::variant<std::string, Tokens> prompt; given.take("prompt", prompt))
    std::visit([&](auto& value) { request.prompt = std::move(value); }, prompt);
  if (Messages messages; given.take("messages", messages))
    request.prompt = chat_of(given, messages);
  take_sampling(given, request.sampling);
  given.take("max_tokens", request.max_tokens);
  given.take("min_tokens", request.min_tokens);
  given.take("stop", request.stop);
  given.take("stop_token_ids", request.stop_tokens);
  given.take("include_stop_str_in_output", request.include_stop);
  given.take("ignore_eos", request.ignore_end_of_text);
  given.take("prediction", request.prediction);
  given.take("log_probs", request.log_probs);
  given.take("keep_state", request.keep_state);
  given.take("use_cache", request.use_cache);
  if (std::optional<ModelState> state; given.take("state", state)) request.state = *state;
  if (std::pair<int, bool> embedding; given.take("_embedding", embedding)) {
    using enum EmbeddingOptions::Pooling;
    request.embedding = {embedding.first, embedding.second ? Mean : Last};
    given.take("instruction", request.embedding->instruction);
    if (int head = 0; given.take("_head", head))
      request.embedding->head = static_cast<EmbeddingOptions::Head>(head);
  }
  given.take("query", request.query);
  const std::optional<Grammar> grammar = take_grammar(given);
  given.finish();
  return handle.use([&](Engine& engine) {
    if (grammar) constrain(request, engine.model(), *grammar);
    return engine.submit(request);
  });
}

const char* name_of(FinishReason reason) {
  if (reason == FinishReason::Stop) return "stop";
  return reason == FinishReason::Length ? "length" : "cancelled";
}

nb::object to_python(const Piece& piece) {
  nb::object token = nb::none(), log_prob = nb::none();
  nb::dict alternatives;
  if (piece.token) {
    token = nb::int_(piece.token->token);
    log_prob = nb::float_(piece.token->log_prob);
    for (const Alternative& other : piece.token->alternatives)
      alternatives[nb::int_(other.token)] = other.log_prob;
  }
  return nb::make_tuple("piece", piece.text, piece.reasoning, token, log_prob, alternatives,
                        piece.tool_call.name, piece.tool_call.arguments);
}

/// The next event that Python has a use for, as a tuple that starts with its kind; or None.
nb::object poll(Generation& generation) {
  while (std::optional<Event> event = generation.poll()) {
    if (const auto* piece = std::get_if<Piece>(&*event)) return to_python(*piece);
    if (auto* ended = std::get_if<Ended>(&*event)) {
      const std::size_t width = ended->embedding.size();
      nb::object embedding = nb::none();
      if (width > 0) embedding = nb::cast(to_array(std::move(ended->embedding), {width}));
      return nb::make_tuple("ended", ended->state, embedding, ended->called_tool, ended->relevance);
    }
    if (const auto* outcome = std::get_if<Outcome>(&*event)) {
      if (outcome->error) throw Error(*outcome->error);
      const Usage& usage = outcome->usage;
      return nb::make_tuple("outcome", name_of(outcome->reason), outcome->seed, usage.prompt_tokens,
                            usage.cached_tokens, usage.generated_tokens,
                            usage.accepted_prediction_tokens, usage.rejected_prediction_tokens,
                            usage.proposed_tokens, usage.accepted_tokens);
    }
  }
  return nb::none();
}

std::map<std::string, std::int64_t> stats_of(const EngineHandle& handle) {
  const EngineStats stats = handle.use([](Engine& engine) { return engine.stats(); });
  std::map<std::string, std::int64_t> named{{"max_batch", stats.max_batch},
                                            {"queued", stats.queued},
                                            {"running", stats.running},
                                            {"steps", stats.steps},
                                            {"read_tokens", stats.read_tokens},
                                            {"cached_tokens", stats.cached_tokens},
                                            {"generated_tokens", stats.generated_tokens},
                                            {"shared_cache_hits", stats.shared.hits},
                                            {"shared_cache_writes", stats.shared.writes},
                                            {"shared_cache_failures", stats.shared.failures}};
  stats.speculation.for_each_proposer([&](const std::string& name, const ProposerStats& counts) {
    named[name + "_proposed_tokens"] = counts.proposed_tokens;
    named[name + "_accepted_tokens"] = counts.accepted_tokens;
  });
  return named;
}

}  // namespace

void bind_engine(nb::module_& module) {
  nb::list options;
  const Sampling sampling;
  for_each_sampling_option(
      sampling, [&](const SamplingOption& option, const auto&) { options.append(option.name); });
  module.attr("SAMPLING_OPTIONS") = options;

  nb::class_<Bell>(module, "Bell").def(nb::init<>()).def("wait", &Bell::wait, WithoutGil());
  nb::class_<Generation>(module, "Generation")
      .def("poll", poll)
      .def("cancel", &Generation::cancel)
      .def("when_ready", [](Generation& generation, const Bell& bell, std::int64_t id) {
        generation.when_ready(bell.ringer(id));
      });
  nb::class_<EngineHandle>(module, "Engine")
      .def(nb::init<const Model&, const nb::dict&>())
      .def("submit", submit)
      .def("stats", stats_of)
      .def("close", &EngineHandle::close);
}

}  // namespace godwit::python
