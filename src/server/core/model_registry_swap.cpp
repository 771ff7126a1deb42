// ModelRegistry: replacing the default model.

#include <algorithm>
#include <utility>

#include <spdlog/spdlog.h>

#include "server/core/model_loader.hpp"
#include "server/core/model_registry.hpp"

namespace godwit::server {
namespace {

bool forever() { return true; }

bool has_other_readable_model(const ModelCatalog& catalog) {
  return std::ranges::any_of(catalog.list(), [&](const Offer& offer) {
    return offer != catalog.default_model() && offer->info.has_value();
  });
}

}  // namespace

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
  spdlog::warn("The two models do not fit in memory together, so the old one goes first.");
  {
    const std::lock_guard lock(mutex_);
    absence_ = kLoading;
    retire(entries_[catalog_.default_model()->id]);
  }
  try {
    drain();
    serve_default(load_with_room(settings, forever));
  } catch (...) {
    serve_default(
        load_with_room(old, forever, [&](ModelBundle& again) { again.states = old_states; }));
    throw;
  }
}

std::optional<Error> ModelRegistry::try_beside(const ModelSettings& settings) {
  try {
    naming_a_shortage(
        [&] { serve_default(std::make_shared<ServedModel>(read(settings), settings.engine)); });
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory) throw;
    return error;
  }
  return std::nullopt;
}

void ModelRegistry::serve_default(std::shared_ptr<ServedModel> next) {
  thread_.check_running();
  const ServedModel& model = *next;
  publish(std::move(next), true);
  log_serving(model);
}

}  // namespace godwit::server
