// /admin/models: load, unload, save, and adding a state.

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <spdlog/spdlog.h>

#include "server/ai00/admin/load_request.hpp"
#include "server/ai00/admin/routes.hpp"
#include "server/ai00/config_models.hpp"
#include "server/ai00/config_schema.hpp"
#include "server/ai00/paths.hpp"
#include "server/core/handlers.hpp"
#include "server/core/model_files.hpp"
#include "server/core/model_origin.hpp"

namespace godwit::server::ai00 {
namespace {
namespace fs = std::filesystem;

/// ai00 answers 404 for a path that it refuses.
template <class Read>
auto with_paths(const Read& read) {
  try {
    return read();
  } catch (const PathRefused& error) {
    throw http::Refusal(404, error.what());
  }
}

/// Once a request has been accepted, ai00 answers 500 for whatever goes wrong.
template <class Work>
void carry_out(const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    throw http::Refusal(500, error.what());
  }
}

ModelRegistry::Done respond_to(http::ExchangePtr exchange) {
  return [exchange = std::move(exchange)](const std::exception_ptr& failure) {
    try {
      if (failure) std::rethrow_exception(failure);
      exchange->respond({.content_type = "text/plain"});
    } catch (const std::exception& error) {
      exchange->refuse(http::Refusal(500, error.what()));
    }
  };
}

void check_target(const fs::path& target, const ModelOrigin& origin) {
  std::error_code ignored;
  if (!fs::exists(target, ignored)) return;
  const bool in_use = std::ranges::any_of(
      origin.files(), [&](const fs::path& file) { return fs::equivalent(file, target, ignored); });
  if (!in_use && is_saved_model(target)) return;
  throw http::Refusal(
      409,
      fmt::format("{} {}, so it is not overwritten. Name another file.", target.string(),
                  in_use ? "belongs to the loaded model" : "is not a model that Godwit saved"));
}

/// The weights are rebuilt from their files, so the device is not involved.
void save(ModelRegistry& models, const fs::path& target) {
  std::shared_ptr<ServedModel> served = models.find().served;
  const std::shared_ptr<const ModelOrigin> origin = served->bundle().origin;
  const std::optional<ModelState> default_state = served->states()->resolve({});
  served.reset();
  if (!origin) throw http::Refusal(409, "this model was made in memory, and has no files.");
  check_target(target, *origin);
  carry_out([&] { origin->save(target, default_state); });
}

}  // namespace

void add_model_routes(http::Router& router, Services& services) {
  const Settings& settings = services.settings;
  ModelRegistry& models = services.models;
  const Warn warn = [](const std::string& text) { spdlog::warn("In an admin request, {}", text); };

  router.add(admin_route(
      services, "POST", "/admin/models/load", [&, warn](const http::ExchangePtr& exchange) {
        const Document body = parse_body(exchange->request(), settings.limits);
        models.load(with_paths([&] { return read_load_request(settings, body.root(), warn); }),
                    respond_to(exchange));
      }));

  const auto unload = [&](const http::ExchangePtr& exchange) {
    if (exchange->request().is_head) throw http::Refusal(405, "HEAD unloads nothing. Use POST.");
    models.unload(respond_to(exchange));
  };
  for (const char* method : {"GET", "POST"})
    router.add(admin_route(services, method, "/admin/models/unload", unload));

  const auto save_route = [&](const http::Request& request) -> http::Response {
    const Document body = parse_body(request, settings.limits);
    const std::string& name = body.root().either("path", "model_path").string();
    save(models, with_paths([&] { return path_in(settings.admin.model_root, name); }));
    return {.content_type = "text/plain"};
  };
  router.add(admin_route(services, "POST", "/admin/models/save",
                         waiting_for_model(http::at_once(save_route), services)));

  const auto add_state = [&, warn](const http::Request& request) -> http::Response {
    const Json entry = complete_state(parse_body(request, settings.limits).root().json(), warn);
    const StateFile file = with_paths([&] { return state_file(entry, settings.admin.model_root); });
    const std::shared_ptr<ServedModel> served = models.find().served;
    carry_out([&] {
      configure_state(*served->states(),
                      {file.id, file.label(), served->model().load_state(file.path)},
                      file.is_default);
    });
    return {.content_type = "text/plain"};
  };
  router.add(admin_route(services, "POST", "/admin/models/state/load",
                         waiting_for_model(http::at_once(add_state), services)));
}

}  // namespace godwit::server::ai00
