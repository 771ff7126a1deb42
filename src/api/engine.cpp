#include "godwit/engine.hpp"

#include <algorithm>

#include "api/grammars.hpp"
#include "api/model_parts.hpp"
#include "api/state_registry.hpp"
#include "base/error.hpp"
#include "engine/scheduler.hpp"

namespace godwit {
namespace {

LanguageModel language_of(const Model& model) {
  const Model::Parts& parts = model.parts();
  return {parts.model, parts.tokenizer, parts.fingerprint, parts.chat_template, parts.draft};
}

bool needs_tool_grammar(const Request& request) {
  const auto* chat = std::get_if<Chat>(&request.prompt);
  return request.max_tokens > 0 && generates(request) && !request.constraint && chat != nullptr &&
         chat->offers_tools();
}

}  // namespace

struct Engine::Parts {
  Parts(const Model& served, const EngineOptions& options, std::shared_ptr<StateRegistry> registry)
      : model(served),
        scheduler(language_of(model),
                  size_engine(model.parts().model, options, model.parts().chunk_size,
                              model.parts().draft),
                  options.shared_cache),
        states(std::move(registry)) {}

  void check(const ModelState& state) const {
    check_belongs(state, model.parts().model.definition.program, model.parts().fingerprint);
  }

  const Model model;
  Scheduler scheduler;
  const std::shared_ptr<StateRegistry> states;
};

Engine::Engine(const Model& model, const EngineOptions& options)
    : Engine(model, options, std::make_shared<StateRegistry>()) {}

Engine::Engine(const Model& model, const EngineOptions& options,
               std::shared_ptr<StateRegistry> states)
    : parts_(std::make_unique<Parts>(model, options, std::move(states))) {}

Engine::Engine(Engine&& other) noexcept = default;
Engine& Engine::operator=(Engine&& other) noexcept = default;
Engine::~Engine() = default;

const Model& Engine::model() const { return parts_->model; }

Generation Engine::submit(const Request& request) {
  if (needs_tool_grammar(request)) {
    Request constrained = request;
    constrain_reply(constrained, parts_->model, std::nullopt);
    return submit(constrained);
  }
  return parts_->scheduler.submit(
      prepare_request(request, parts_->scheduler.language(),
                      parts_->states->resolve(request.state, request.tenant)));
}

void Engine::submit_each(const Request& request, std::span<const Prompt> prompts,
                         const std::function<void(Generation)>& take) {
  const auto is_chat = [](const Prompt& prompt) { return std::holds_alternative<Chat>(prompt); };
  if (std::ranges::any_of(prompts, is_chat)) {
    fail(ErrorCode::InvalidArgument,
         "submit_each takes texts and tokens, but a prompt is a chat. Use submit for each chat.");
  }
  const LanguageModel& language = parts_->scheduler.language();
  const PreparedRequest settings =
      prepare_settings(request, language, parts_->states->resolve(request.state, request.tenant));
  for (const Prompt& prompt : prompts)
    take(parts_->scheduler.submit(with_prompt(settings, prompt, request, language)));
}

Result Engine::run(const Request& request) {
  Result result = submit(request).collect();
  result.check();
  return result;
}

void Engine::add_state(const std::string& id, const ModelState& state) {
  parts_->check(state);
  parts_->states->pin({id, "", state});
}

bool Engine::remove_state(const std::string& id) { return parts_->states->remove(id); }

void Engine::set_default_state(const std::optional<ModelState>& state) {
  if (state) parts_->check(*state);
  parts_->states->set_default(state ? StateChoice(*state) : StateChoice());
}

EngineStats Engine::stats() const { return parts_->scheduler.stats(); }

}  // namespace godwit
