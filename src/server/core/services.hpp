#pragma once

#include <string_view>
#include <utility>

#include "server/core/admin_gate.hpp"
#include "server/core/call.hpp"
#include "server/core/downloads.hpp"
#include "server/core/metrics.hpp"
#include "server/core/model_registry.hpp"
#include "server/core/queue_budget.hpp"
#include "server/core/response_archive.hpp"
#include "server/core/state_store.hpp"
#include "server/http/router.hpp"

namespace godwit::server {

/// What the routes of every dialect share. It must outlive the router.
struct Services {
  explicit Services(Settings given) : settings(std::move(given)) {}

  /// Throws a Refusal with 401 unless the request has one of the API keys.
  [[nodiscard]] std::string tenant(const http::Request& request) const {
    return tenant_of(settings.listen.api_keys, request);
  }
  /// The guard of inference routes.
  [[nodiscard]] http::Route::Guard api_key_guard() const {
    return [this](const http::Request& request) { std::ignore = tenant(request); };
  }

  /// Identifies the caller and looks up the model. Throws as ModelRegistry::find() does.
  [[nodiscard]] CallContext context(
      const http::Request& request, std::string_view model,
      ModelRegistry::IfUnknown if_unknown = ModelRegistry::IfUnknown::Refuse,
      Task task = Task::Text);
  /// For the model that the URL's query names.
  [[nodiscard]] CallContext context(const http::Request& request) {
    return context(request, request.parameter("model").value_or(""));
  }

  const Settings settings;
  const AdminGate admin_gate{settings.admin, settings.listen.api_keys};
  Metrics metrics;
  const QueueBudget queue{settings.limits.queue_bytes, settings.listen.api_keys.size() > 1};
  Database database{settings.data_folder};
  StateStore states{database, settings.limits.state_bytes};
  const ResponseArchive archive{database, settings.limits.response_bytes / 2};
  ResponseStore responses{settings.limits.response_bytes,
                          settings.keep_responses ? &archive : nullptr};
  ModelRegistry models{settings};
  Downloads downloads{models.catalog(), database};
};

}  // namespace godwit::server
