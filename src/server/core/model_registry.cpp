#include "server/core/model_registry.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "api/model_parts.hpp"
#include "base/error.hpp"
#include "base/host_memory.hpp"
#include "base/quote.hpp"
#include "server/core/engine_totals.hpp"
#include "server/core/model_loader.hpp"
#include "server/core/model_origin.hpp"

namespace godwit::server {
namespace {

constexpr const char* kLoading = "the model is still loading. Try again shortly.";
constexpr int kDefaultMostLoaded = 3;
constexpr int kSmallBatch = 16;
/// How long a load waits for a model to fall idle by itself.
constexpr std::chrono::seconds kTurnOfBusyModel(5);
/// How long it then holds back one model's new requests, if there are others to try.
constexpr std::chrono::seconds kTurnOfYieldingModel(30);

/// An engine sizes itself from the memory that is free when it starts, and keeps that memory. So
/// while the default model is replaced, both engines get a small batch and no device cache.
EngineOptions minimal_engine(EngineOptions engine) {
  if (engine.max_batch == 0) engine.max_batch = kSmallBatch;
  engine.device_cache_bytes = 0;
  return engine;
}

bool forever() { return true; }

void log_serving(const ServedModel& served) {
  const Model& model = served.model();
  std::vector<std::string> devices;
  for (const Model& replica : served.bundle().replicas)
    devices.push_back(fmt::format("{} ({})", replica.device().name, replica.device().id));
  spdlog::info("Serving {} (RWKV-{}) on {}{}.", model.name(), model.info().version,
               fmt::join(devices, " and "),
               model.parts().model.host ? ", with the embedding table on the CPU" : "");
}

Offer offer_of(const ServedModel& served) {
  const auto& origin = served.bundle().origin;
  return std::make_shared<OfferedModel>(
      OfferedModel{served.model().name(), served.settings(), served.model().info(),
                   origin ? origin->bytes() : 0, served.model().chat_template()});
}

bool has_other_readable_model(const ModelCatalog& catalog) {
  return std::ranges::any_of(catalog.list(), [&](const Offer& offer) {
    return offer != catalog.default_model() && offer->info.has_value();
  });
}

[[noreturn]] void refuse_model(std::string_view name, const std::vector<Offer>& offers) {
  const std::string message =
      offers.size() == 1
          ? fmt::format(
                "the model here is {}, not {}. Ask for that or leave `model` out, or give "
                "the server the other name with --alias.",
                quote(offers.front()->id), quote(name))
          : fmt::format(
                "there is no model {}. /v1/models lists the {} that are offered. Without "
                "`model`, a request gets {}.",
                quote(name), offers.size(), quote(offers.front()->id));
  throw http::Refusal(404, message, "model", "model_not_found");
}

/// The cause names files of this machine, which clients are not shown.
http::Refusal refusal_of_load(const std::string& id, const std::exception& error) {
  if (const auto* refusal = dynamic_cast<const http::Refusal*>(&error)) return *refusal;
  const auto* ours = dynamic_cast<const Error*>(&error);
  const bool is_short = ours != nullptr && ours->code() == ErrorCode::OutOfMemory;
  return {503,
          fmt::format("the model {} {}. The server's log says why.", quote(id),
                      is_short ? "does not fit in memory" : "failed to load"),
          "model", "model_load_failed"};
}

}  // namespace

ModelRegistry::ModelRegistry(const Settings& settings)
    : settings_(settings),
      most_loaded_(
          settings.max_loaded > 0
              ? settings.max_loaded
              : std::max(kDefaultMostLoaded, 1 + static_cast<int>(settings.further_models.size()))),
      catalog_(settings),
      absence_(kLoading),
      thread_([this] { return poll(); }) {}

std::shared_ptr<ServedModel> ModelRegistry::served(const std::string& id) const {
  const auto found = entries_.find(id);
  return found != entries_.end() ? found->second.served : nullptr;
}

int ModelRegistry::loaded_count() const {
  return static_cast<int>(std::ranges::count_if(
      entries_, [](const auto& entry) { return entry.second.served != nullptr; }));
}

// Beside other models, the default one is waited for as they are.
bool ModelRegistry::is_out_of_service(const std::string& id) const {
  return !absence_.empty() && id == catalog_.default_model()->id &&
         (absence_ != kLoading || !catalog_.has_several());
}

ModelChoice ModelRegistry::resolve(std::string_view name, IfUnknown if_unknown) {
  if (!catalog_.has_several()) check_ready();
  if (std::optional<ModelChoice> choice = catalog_.resolve(name)) return std::move(*choice);
  catalog_.refresh();
  if (std::optional<ModelChoice> choice = catalog_.resolve(name)) return std::move(*choice);
  const Offer any = catalog_.catch_all();
  if (!any && if_unknown == IfUnknown::Refuse) refuse_model(name, catalog_.list());
  if (name.ends_with(kOllamaTag)) name.remove_suffix(kOllamaTag.size());
  const std::size_t at = name.rfind('@');
  return {any ? any : catalog_.default_model(),
          std::string(at == std::string_view::npos ? "" : name.substr(at + 1)), true};
}

ModelRegistry::Found ModelRegistry::find(std::string_view name, IfUnknown if_unknown) {
  for (;;) {
    const Offer first = catalog_.default_model();
    ModelChoice choice = resolve(name, if_unknown);
    const std::string& id = choice.model->id;
    const std::lock_guard lock(mutex_);
    if (catalog_.default_model() != first) continue;  // It was replaced meanwhile.
    if (std::shared_ptr<ServedModel> model = served(id); model && id != yielding_) {
      model->touch();
      return {std::move(model), std::move(choice)};
    }
    if (is_out_of_service(id)) fail(ErrorCode::Busy, "{}", absence_);
    throw NotLoaded(id);
  }
}

void ModelRegistry::require_info(const OfferedModel& model) {
  if (model.info) return;
  std::ignore = find(model.id);
  catalog_.refresh();
  fail(ErrorCode::Busy, "{}", kLoading);
}

std::shared_ptr<ServedModel> ModelRegistry::peek(const std::string& id) const {
  const std::lock_guard lock(mutex_);
  return served(id);
}

std::shared_ptr<ServedModel> ModelRegistry::peek() const {
  const std::lock_guard lock(mutex_);
  return served(catalog_.default_model()->id);
}

std::shared_ptr<StateRegistry> ModelRegistry::states_of(const std::string& id) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  return found != entries_.end() ? found->second.states : nullptr;
}

void ModelRegistry::check_ready() const {
  const std::lock_guard lock(mutex_);
  if (!absence_.empty() && loaded_count() == 0) fail(ErrorCode::Busy, "{}", absence_);
}

RegistryStats ModelRegistry::stats() const {
  const std::lock_guard lock(mutex_);
  RegistryStats total = past_;
  total.loaded = loaded_count();
  total.ready = absence_.empty() || total.loaded > 0;
  for (const auto& model : retired_) add_counters(model->stats(), total.engines);
  for (const auto& [id, entry] : entries_) {
    if (!entry.served) continue;
    const EngineStats part = entry.served->stats();
    add_counters(part, total.engines);
    add_gauges(part, total.engines);
  }
  return total;
}

void ModelRegistry::enqueue(std::function<void()> change, Done done) {
  thread_.add([this, change = std::move(change), done = std::move(done)] {
    std::exception_ptr failure;
    try {
      change();
    } catch (...) {
      failure = std::current_exception();
    }
    if (done) failure ? done(failure) : after_drain([done] { done(nullptr); });
  });
}

void ModelRegistry::await(const std::string& id, Waiter waiter) {
  const std::lock_guard lock(mutex_);
  std::vector<Waiter>& waiters = entries_[id].waiters;
  if (waiters.empty()) enqueue([this, id] { load_for_waiters(id); }, {});
  std::erase_if(waiters, [](const Waiter& other) { return !other.is_waiting(); });
  waiters.push_back(std::move(waiter));
}

void ModelRegistry::load_for_waiters(const std::string& id) {
  std::exception_ptr failure;
  try {
    naming_a_shortage([&] { load_on_demand(id); });
  } catch (const std::exception& error) {
    spdlog::error("Cannot load the model {}: {}", id, error.what());
    failure = std::make_exception_ptr(refusal_of_load(id, error));
  }
  wake_waiters(id, failure);
}

void ModelRegistry::wake_waiters(const std::string& id, const std::exception_ptr& failure) {
  std::unique_lock lock(mutex_);
  const std::vector<Waiter> waiters = std::exchange(entries_[id].waiters, {});
  const std::shared_ptr<ServedModel> model = served(id);
  lock.unlock();
  for (const Waiter& waiter : waiters) waiter.wake(model, failure);
}

void ModelRegistry::load_on_demand(const std::string& id) {
  const auto is_wanted = [&] {
    return std::ranges::any_of(entries_[id].waiters,
                               [](const Waiter& one) { return one.is_waiting(); });
  };
  const Offer offer = catalog_.find(id);
  if (const std::lock_guard lock(mutex_);
      !offer || served(id) || is_out_of_service(id) || !is_wanted())
    return;
  if (needs_download(offer->settings.name) || needs_download(offer->settings.options.draft)) {
    throw http::Refusal(503,
                        fmt::format("the model {} has not been downloaded yet, and a request "
                                    "starts no download.",
                                    quote(id)),
                        "model", "model_not_downloaded");
  }
  ModelSettings settings = offer->settings;
  settings.id = id;
  const auto keep_states = [&](ModelBundle& bundle) {
    const std::string weights = bundle.replicas.front().parts().fingerprint.digest();
    const std::lock_guard lock(mutex_);
    if (entries_[id].weights == weights) bundle.states = entries_[id].states;
  };
  if (const std::shared_ptr<ServedModel> model = load_with_room(settings, is_wanted, keep_states)) {
    publish(model, id == catalog_.default_model()->id);
    log_serving(*model);
  }
}

ModelBundle ModelRegistry::read(const ModelSettings& settings) {
  ModelBundle bundle =
      load_bundle(settings, settings_.limits.states,
                  [this](std::uint64_t, std::uint64_t) { thread_.check_running(); });
  const std::lock_guard lock(mutex_);
  ++past_.loads;
  return bundle;
}

std::shared_ptr<ServedModel> ModelRegistry::load_with_room(
    const ModelSettings& settings, const Patience& waits,
    const std::function<void(ModelBundle&)>& adjust) {
  const auto count = [this] {
    const std::lock_guard lock(mutex_);
    return loaded_count();
  };
  if (count() >= most_loaded_) check_files(settings);  // So that a bad file evicts nothing.
  while (count() >= most_loaded_) {
    if (!evict([](const ServedModel&) { return true; }, waits)) return nullptr;
  }
  for (std::shared_ptr<ServedModel> model;;) {
    try {
      naming_a_shortage([&] {
        ModelBundle bundle = read(settings);
        if (adjust) adjust(bundle);
        model = std::make_shared<ServedModel>(bundle, settings.engine);
        // What an idle model holds is of more use to this one's batch.
        while (settings.engine.max_batch == 0 && model->max_batch() < kSmallBatch && count() > 0 &&
               evict(competes_for_memory(settings), [] { return false; })) {
          model.reset();
          model = std::make_shared<ServedModel>(bundle, settings.engine);
        }
      });
      return model;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::OutOfMemory) throw;
      if (count() > 0 && evict(competes_for_memory(settings), [] { return false; })) continue;
      if (free_drained() && !thread_.stopping()) {
        drain();
      } else if (count() == 0 || !evict(competes_for_memory(settings), waits)) {
        throw;
      }
    }
  }
}

bool ModelRegistry::evict(const std::function<bool(const ServedModel&)>& may_go,
                          const Patience& waits) {
  auto turn_ends = std::chrono::steady_clock::now() + kTurnOfBusyModel;
  const auto rank = [](const Entry* entry) {
    return std::pair(entry->served.use_count() > 1, entry->served->last_used());
  };
  std::string evicted;
  std::unique_lock lock(mutex_);
  for (;;) {
    std::vector<Entry*> candidates;
    for (auto& [id, entry] : entries_) {
      if (entry.served && may_go(*entry.served)) candidates.push_back(&entry);
    }
    if (candidates.empty()) break;
    Entry* first = std::ranges::min(candidates, {}, rank);
    if (first->served.use_count() == 1) {
      evicted = first->served->model().name();
      retire(*first);
      ++past_.evictions;
      break;
    }
    if (thread_.stopping() || !waits()) break;
    std::string reopened;
    if (std::chrono::steady_clock::now() > turn_ends) {
      // One long request may hold the model that has been yielding, so another gets its turn.
      turn_ends += kTurnOfYieldingModel;
      std::erase_if(candidates,
                    [&](const Entry* one) { return one->served->model().name() == yielding_; });
      if (!candidates.empty())
        reopened = std::exchange(yielding_,
                                 std::ranges::min(candidates, {}, rank)->served->model().name());
    }
    lock.unlock();
    if (!reopened.empty()) wake_waiters(reopened, nullptr);
    std::this_thread::sleep_for(TaskThread::kPollTime);
    lock.lock();
  }
  yielding_.clear();
  lock.unlock();
  if (evicted.empty()) return false;
  spdlog::info("Unloading {}, which is idle, to make room.", evicted);
  free_drained();
  return true;
}

void ModelRegistry::load(ModelSettings settings, Done done) {
  const auto explain_absence = [this](const char* reason) {
    const std::lock_guard lock(mutex_);
    if (!absence_.empty()) absence_ = reason;
  };
  explain_absence(kLoading);
  enqueue(
      [this, explain_absence, settings = std::move(settings)] {
        const bool is_first = !std::exchange(has_started_, true);
        try {
          explain_absence(kLoading);
          naming_a_shortage([&] { change_default(settings); });
        } catch (const std::exception& error) {
          spdlog::error("Cannot load the model: {}", error.what());
          // Beside a model that can serve, it is tried again on demand.
          const bool may_retry = is_first && has_other_readable_model(catalog_);
          // The cause names files of this machine, which anonymous clients are not shown.
          explain_absence(may_retry ? "" : "the model failed to load. The server's log says why.");
          throw;
        }
      },
      std::move(done));
}

void ModelRegistry::unload(Done done) {
  enqueue(
      [this] {
        const std::lock_guard lock(mutex_);
        absence_ = "no model is loaded. Load one through /admin/models/load.";
        for (auto& [id, entry] : entries_) retire(entry);
      },
      std::move(done));
}

void ModelRegistry::change_default(const ModelSettings& settings) {
  if (!peek()) return serve_default(load_with_room(settings, forever));
  const std::optional<Error> shortage = try_beside(settings);
  if (!shortage) return;
  if (!competes_for_memory(settings)(*peek())) throw Error(*shortage);

  const ModelSettings old = peek()->settings();
  const std::shared_ptr<StateRegistry> old_states = peek()->states();
  try {
    try_resizing(minimal_engine(old.engine));
    drain();
    if (!try_beside(settings)) return;
    spdlog::warn("The two models do not fit in memory together, so the old one goes first.");
    {
      const std::lock_guard lock(mutex_);
      absence_ = kLoading;
      retire(entries_[catalog_.default_model()->id]);
    }
    drain();
    serve_default(load_with_room(settings, forever));
  } catch (...) {
    if (peek()) {
      try_resizing(old.engine);
    } else {
      serve_default(
          load_with_room(old, forever, [&](ModelBundle& again) { again.states = old_states; }));
    }
    throw;
  }
}

std::optional<Error> ModelRegistry::try_beside(const ModelSettings& settings) {
  try {
    naming_a_shortage([&] {
      serve_default(std::make_shared<ServedModel>(read(settings), minimal_engine(settings.engine)));
    });
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory) throw;
    return error;
  }
  after_drain([this, small = std::weak_ptr(peek()), engine = settings.engine] {
    if (peek() && peek() == small.lock()) try_resizing(engine);
  });
  return std::nullopt;
}

void ModelRegistry::try_resizing(const EngineOptions& engine) {
  try {
    auto next = std::make_shared<ServedModel>(peek()->bundle(), engine);
    publish(std::move(next), true);
  } catch (const std::exception& error) {
    spdlog::warn("Keeping the present batch and cache sizes: {}", error.what());
  }
}

void ModelRegistry::serve_default(std::shared_ptr<ServedModel> next) {
  thread_.check_running();
  const ServedModel& model = *next;
  publish(std::move(next), true);
  log_serving(model);
}

void ModelRegistry::publish(std::shared_ptr<ServedModel> next, bool as_default) {
  Offer offer = offer_of(*next);
  std::string weights = next->model().parts().fingerprint.digest();
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[offer->id];
  if (as_default) {
    Entry& old = entries_[catalog_.default_model()->id];
    retire(old);
    old = {.waiters = std::move(old.waiters)};
    catalog_.set_default(std::move(offer));
    absence_.clear();
  }
  retire(entry);
  entry.states = next->states();
  entry.weights = std::move(weights);
  entry.served = std::move(next);
}

void ModelRegistry::retire(Entry& entry) {
  if (entry.served) retired_.push_back(std::exchange(entry.served, nullptr));
}

void ModelRegistry::after_drain(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  deferred_.push_back({{retired_.begin(), retired_.end()}, std::move(task)});
}

bool ModelRegistry::poll() {
  free_drained();
  for (auto next = deferred_.begin(); next != deferred_.end();) {
    const bool due =
        std::ranges::all_of(next->retired, [](const auto& one) { return one.expired(); });
    if (due) next->task();
    next = due ? deferred_.erase(next) : std::next(next);
  }
  return free_drained() || !deferred_.empty();
}

void ModelRegistry::drain() {
  while (free_drained() && !thread_.stopping()) std::this_thread::sleep_for(TaskThread::kPollTime);
}

bool ModelRegistry::free_drained() {
  for (;;) {
    std::unique_lock lock(mutex_);
    const auto drained =
        std::ranges::find_if(retired_, [](const auto& model) { return model.use_count() == 1; });
    if (drained == retired_.end()) return !retired_.empty();
    std::shared_ptr<ServedModel> model = std::move(*drained);
    retired_.erase(drained);
    add_counters(model->stats(), past_.engines);
    lock.unlock();
    model.reset();
    // glibc keeps freed memory in per-thread arenas, which the next engine's threads would not
    // reuse.
    release_unused_memory();
  }
}

}  // namespace godwit::server
