#include "godwit/engine.hpp"

#include <map>

#include "api/model_parts.hpp"
#include "base/error.hpp"
#include "base/quote.hpp"
#include "engine/embedder.hpp"

namespace godwit {
namespace {

LanguageModel language_of(const Model& model) {
  const Model::Parts& parts = model.parts();
  return {parts.model, parts.tokenizer, parts.fingerprint, parts.chat_template};
}

}  // namespace

struct Engine::Parts {
  Parts(const Model& served, const EngineOptions& options)
      : model(served),
        scheduler(language_of(model),
                  size_engine(model.parts().model, options, model.parts().chunk_size),
                  options.shared_cache),
        embedder(language_of(model), options, scheduler.stats().chunk_size) {}

  void check(const ModelState& state) const {
    check_belongs(state, model.parts().model.definition.program, model.parts().fingerprint);
  }

  std::optional<ModelState> initial_state(const Request& request) {
    if (const auto* state = std::get_if<ModelState>(&request.state)) return *state;
    const std::lock_guard lock(mutex);
    const auto* id = std::get_if<std::string>(&request.state);
    if (id == nullptr) return default_state;
    const auto found = states.find(*id);
    if (found == states.end()) {
      fail(ErrorCode::NotFound, "there is no state with the id {}. Add it first, or name none.",
           quote(*id));
    }
    return found->second;
  }

  const Model model;
  Scheduler scheduler;
  Embedder embedder;

  std::mutex mutex;
  std::map<std::string, ModelState> states;
  std::optional<ModelState> default_state;
};

Engine::Engine(const Model& model, const EngineOptions& options)
    : parts_(std::make_unique<Parts>(model, options)) {}

Engine::Engine(Engine&& other) noexcept = default;
Engine& Engine::operator=(Engine&& other) noexcept = default;
Engine::~Engine() = default;

const Model& Engine::model() const { return parts_->model; }

Generation Engine::submit(const Request& request) {
  PreparedRequest prepared =
      prepare_request(request, parts_->scheduler.language(), parts_->initial_state(request));
  return prepared.embedding ? parts_->embedder.submit(std::move(prepared))
                            : parts_->scheduler.submit(std::move(prepared));
}

Result Engine::run(const Request& request) {
  Result result = submit(request).collect();
  result.check();
  return result;
}

void Engine::add_state(const std::string& id, const ModelState& state) {
  parts_->check(state);
  const std::lock_guard lock(parts_->mutex);
  parts_->states.insert_or_assign(id, state);
}

bool Engine::remove_state(const std::string& id) {
  const std::lock_guard lock(parts_->mutex);
  return parts_->states.erase(id) > 0;
}

void Engine::set_default_state(const std::optional<ModelState>& state) {
  if (state) parts_->check(*state);
  const std::lock_guard lock(parts_->mutex);
  parts_->default_state = state;
}

EngineStats Engine::stats() const {
  EngineStats stats = parts_->scheduler.stats();
  parts_->embedder.add_to(stats);
  return stats;
}

}  // namespace godwit
