#include "server/core/model_registry.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "api/loading.hpp"
#include "api/model_parts.hpp"
#include "base/error.hpp"
#include "base/host_memory.hpp"
#include "base/quote.hpp"
#include "base/shortage.hpp"
#include "model/fit.hpp"
#include "server/core/adapters.hpp"
#include "server/core/model_origin.hpp"
#include "server/http/message.hpp"

namespace godwit::server {
namespace {

constexpr const char* kLoading = "the model is still loading. Try again shortly.";
constexpr std::chrono::milliseconds kPollTime(5);

/// An engine sizes itself from the memory that is free when it starts, and keeps that memory. So
/// while two models are loaded, their engines get a small batch and no device cache.
EngineOptions minimal_engine(EngineOptions engine) {
  constexpr int kBatch = 16;
  if (engine.max_batch == 0) engine.max_batch = kBatch;
  engine.device_cache_bytes = 0;
  return engine;
}

/// Runs a load, and makes a failed allocation an Error like any other shortage.
void naming_a_shortage(const std::function<void()>& load) try {
  load();
} catch (const std::exception& error) {
  const char* what = shortage_of(error);
  if (what == nullptr) throw;
  fail(ErrorCode::OutOfMemory,
       "the host ran out of {}. Use a smaller model, or close other programs.", what);
}

/// Whether the new model could fit once the old model is unloaded.
bool may_fit_instead(const ModelSettings& settings, const ServedModel& old) {
  if (settings.make) return true;
  ModelOptions options = settings.options;
  options.device = resolve_adapter(options.device);
  const std::shared_ptr<Device> device = choose_device(options);
  if (device->info().id != old.model().device().id) return false;
  const Definition next = define_model(open_source(settings.name, options).checkpoint,
                                       {options.precision, options.quantisation});
  const double share = std::min(1.0, static_cast<double>(options.gpu_layers) / next.info.layers);
  const auto weights = memory_need(next.program, {}, *device).weights;
  return share * static_cast<double>(weights) <= static_cast<double>(device->info().memory);
}

void add_states(StateRegistry& states, const ModelSettings& settings, const Model& model) {
  bool has_default = !settings.options.state.empty();  // The flag overrides the file.
  for (const StateFile& file : settings.states) {
    configure_state(states, {file.id, file.label(), model.load_state(file.path)},
                    file.is_default && !has_default);
    has_default |= file.is_default;
  }
  if (const State& own = model.parts().model.initial_state; !own.empty())
    configure_state(states, {"", "internal", model.make_state(own)}, false);
}

}  // namespace

ModelRegistry::ModelRegistry(const Settings& settings)
    : settings_(settings), thread_([this] { work(); }) {}

ModelRegistry::~ModelRegistry() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

std::shared_ptr<ServedModel> ModelRegistry::find(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  if (!served_) fail(ErrorCode::Busy, "{}", absence_);
  // Ollama's clients add its default tag, and RWKV-Runner's call every model "rwkv".
  const auto matches = [&](const std::string& own) {
    return name == own || name == own + ":latest";
  };
  if (name.empty() || name == "rwkv" || matches(served_->model().name()) ||
      matches(served_->settings().name) || std::ranges::any_of(settings_.aliases, matches) ||
      std::ranges::count(settings_.aliases, "*") > 0) {
    return served_;
  }
  throw http::Refusal(404,
                      fmt::format("the model here is {}, not {}. Ask for that or leave `model` "
                                  "out, or give the server the other name with --alias.",
                                  quote(served_->model().name()), quote(name)),
                      "model", "model_not_found");
}

std::shared_ptr<ServedModel> ModelRegistry::peek() const {
  const std::lock_guard lock(mutex_);
  return served_;
}

void ModelRegistry::load(ModelSettings settings, Done done) {
  explain_absence(kLoading);
  enqueue(
      [this, settings = std::move(settings)] {
        try {
          explain_absence(kLoading);
          naming_a_shortage([&] { change_to(settings); });
        } catch (const std::exception& error) {
          spdlog::error("Cannot load the model: {}", error.what());
          // The cause names files of this machine, which anonymous clients are not shown.
          explain_absence("the model failed to load. The server's log says why.");
          throw;
        }
      },
      std::move(done));
}

void ModelRegistry::unload(Done done) {
  enqueue(
      [this] {
        explain_absence("no model is loaded. Load one through /admin/models/load.");
        publish(nullptr);
        drain();
      },
      std::move(done));
}

void ModelRegistry::enqueue(std::function<void()> change, Done done) {
  const std::lock_guard lock(mutex_);
  changes_.emplace_back([change = std::move(change), done = std::move(done)] {
    std::exception_ptr failure;
    try {
      change();
    } catch (...) {
      failure = std::current_exception();
    }
    if (done) done(failure);
  });
  changed_.notify_all();
}

void ModelRegistry::work() {
  while (true) {
    free_drained();
    std::unique_lock lock(mutex_);
    const auto has_work = [this] { return stopping_ || !changes_.empty(); };
    if (retired_.empty()) changed_.wait(lock, has_work);
    if (!changed_.wait_for(lock, kPollTime, has_work)) continue;
    if (stopping_) return;
    const std::function<void()> change = std::move(changes_.front());
    changes_.pop_front();
    lock.unlock();
    change();
  }
}

ModelBundle ModelRegistry::read(const ModelSettings& settings) {
  ModelOptions options = settings.options;
  options.device = resolve_adapter(options.device);
  options.notify = [](const std::string& text) { spdlog::info(text); };
  options.download_progress = options.load_progress = [this](std::uint64_t, std::uint64_t) {
    const std::lock_guard lock(mutex_);
    if (stopping_) fail(ErrorCode::Busy, "the server is stopping.");
  };
  std::shared_ptr<const ModelOrigin> origin;
  const auto open = [&] {
    std::shared_ptr<Device> device = choose_device(options);
    origin = std::make_shared<const ModelOrigin>(settings.name, options);
    return origin->load(std::move(device));
  };
  const Model model = settings.make ? settings.make() : open();
  const int most = settings_.limits.states;
  auto states = std::make_shared<StateRegistry>(
      most, fmt::format("Name one that /api/models/info lists, or send the state again: the server "
                        "keeps each key's {} latest, until the model changes.",
                        most));
  add_states(*states, settings, model);
  return {model, settings, origin, std::move(states)};
}

void ModelRegistry::change_to(const ModelSettings& settings) {
  if (!peek()) return serve(read(settings), settings.engine);
  const std::optional<Error> shortage = try_beside(settings);
  if (!shortage) return;
  if (!may_fit_instead(settings, *peek())) throw Error(*shortage);

  const ModelSettings old = peek()->settings();
  const std::shared_ptr<StateRegistry> old_states = peek()->states();
  try {
    try_resizing(minimal_engine(old.engine));
    drain();
    if (!try_beside(settings)) return;
    spdlog::warn("The two models do not fit in memory together, so the old one goes first.");
    publish(nullptr);
    drain();
    serve(read(settings), settings.engine);
  } catch (...) {
    if (peek()) {
      try_resizing(old.engine);
    } else {
      ModelBundle again = read(old);
      again.states = old_states;
      serve(again, old.engine);
    }
    throw;
  }
}

std::optional<Error> ModelRegistry::try_beside(const ModelSettings& settings) {
  try {
    naming_a_shortage([&] { serve(read(settings), minimal_engine(settings.engine)); });
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory) throw;
    return error;
  }
  try_resizing(settings.engine);
  return std::nullopt;
}

void ModelRegistry::try_resizing(const EngineOptions& engine) {
  try {
    auto next = std::make_shared<ServedModel>(peek()->bundle(), engine);
    publish(std::move(next));
  } catch (const Error& error) {
    spdlog::warn("Keeping the present batch and cache sizes: {}", error.what());
  }
}

void ModelRegistry::serve(const ModelBundle& loaded, const EngineOptions& engine) {
  publish(std::make_shared<ServedModel>(loaded, engine));
  drain();
  const Model& model = loaded.model;
  spdlog::info("Serving {} (RWKV-{}) on {} ({}){}.", model.name(), model.info().version,
               model.device().name, model.device().id,
               model.parts().model.host ? ", with the embedding table on the CPU" : "");
}

void ModelRegistry::publish(std::shared_ptr<ServedModel> next) {
  const std::lock_guard lock(mutex_);
  if (auto old = std::exchange(served_, std::move(next))) retired_.push_back(std::move(old));
}

void ModelRegistry::drain() {
  for (free_drained(); !retired_.empty(); free_drained()) {
    std::unique_lock lock(mutex_);
    if (changed_.wait_for(lock, kPollTime, [this] { return stopping_; })) return;
  }
}

void ModelRegistry::free_drained() {
  // glibc keeps freed memory in per-thread arenas, which the next engine's threads would not reuse.
  if (std::erase_if(retired_, [](const auto& model) { return model.use_count() == 1; }) > 0)
    release_unused_memory();
}

void ModelRegistry::explain_absence(std::string reason) {
  const std::lock_guard lock(mutex_);
  absence_ = std::move(reason);
}

}  // namespace godwit::server
