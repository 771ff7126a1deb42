#include "server/core/model_registry.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "api/model_parts.hpp"
#include "base/error.hpp"
#include "base/host_memory.hpp"
#include "base/quote.hpp"
#include "server/core/engine_totals.hpp"
#include "server/core/model_origin.hpp"

namespace godwit::server {
namespace {

constexpr int kDefaultMostLoaded = 3;

Offer offer_of(const ServedModel& served) {
  const auto& origin = served.bundle().origin;
  return std::make_shared<OfferedModel>(
      OfferedModel{served.model().name(), served.settings(), served.model().info(),
                   origin ? origin->bytes() : 0, served.model().chat_template()});
}

[[noreturn]] void refuse_model(std::string_view name, const std::vector<Offer>& offers,
                               const Offer& embedder) {
  const std::string message =
      offers.size() == 1
          ? fmt::format(
                "the model here is {}, not {}. Ask for that or leave `model` out, or give "
                "the server the other name with --alias.",
                quote(offers.front()->id), quote(name))
          : fmt::format(
                "there is no model {}. /v1/models lists the {} that are offered. Without "
                "`model`, a request gets {}{}.",
                quote(name), offers.size(), quote(offers.front()->id),
                embedder && embedder != offers.front()
                    ? ", or to embed or rerank, " + quote(embedder->id)
                    : "");
  throw http::Refusal(404, message, "model", "model_not_found");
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
  if (!any && if_unknown == IfUnknown::Refuse)
    refuse_model(name, catalog_.list(), catalog_.embedder(false));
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

void ModelRegistry::log_serving(const ServedModel& served) {
  const Model& model = served.model();
  std::vector<std::string> devices;
  for (const Model& replica : served.bundle().replicas)
    devices.push_back(fmt::format("{} ({})", replica.device().name, replica.device().id));
  spdlog::info("Serving {} ({}) on {}{}.", model.name(), architecture_of(model.info()),
               fmt::join(devices, " and "),
               model.parts().model.host ? ", with the embedding table on the CPU" : "");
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
