#pragma once

#include <string_view>
#include <utility>

#include "server/core/admin_gate.hpp"
#include "server/core/call.hpp"
#include "server/core/metrics.hpp"
#include "server/core/model_registry.hpp"
#include "server/core/queue_budget.hpp"
#include "server/core/response_store.hpp"
#include "server/http/router.hpp"

namespace godwit::server {

/// What the routes of every dialect share. It must outlive the router.
struct Services {
  explicit Services(Settings given) : settings(std::move(given)) {}

  /// The guard of inference routes. It answers 401 unless the request has one of the API keys.
  [[nodiscard]] http::Route::Guard api_key_guard() const {
    return [this](const http::Request& request) { tenant_of(settings.listen.api_keys, request); };
  }

  /// Identifies the caller and looks up the model. Throws as ModelRegistry::find() does.
  [[nodiscard]] CallContext context(const http::Request& request, std::string_view model = {}) {
    return {settings,
            models.find(model),
            &responses,
            {tenant_of(settings.listen.api_keys, request), admin_gate.refusal(request)},
            &queue};
  }

  const Settings settings;
  const AdminGate admin_gate{settings.admin, settings.listen.api_keys};
  Metrics metrics;
  const QueueBudget queue{settings.limits.queue_bytes, settings.listen.api_keys.size() > 1};
  ResponseStore responses{settings.limits.response_bytes};
  ModelRegistry models{settings};
};

}  // namespace godwit::server
