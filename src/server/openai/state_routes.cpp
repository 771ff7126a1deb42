#include "server/openai/state_routes.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/ascii.hpp"
#include "base/quote.hpp"
#include "server/core/handlers.hpp"
#include "server/core/model_list.hpp"
#include "server/core/openapi.hpp"
#include "server/core/stamps.hpp"
#include "server/core/uuid.hpp"
#include "server/openai/state_making.hpp"

namespace godwit::server::openai {
namespace {

constexpr std::string_view kStatePath = "/states/";
constexpr std::string_view kContentPath = "/content";
constexpr const char* kConfigured = "configured";

struct StatePath {
  explicit StatePath(const http::Request& request) {
    std::string_view rest = request.path;
    rest.remove_prefix(rest.find(kStatePath) + kStatePath.size());
    is_content = rest.ends_with(kContentPath);
    if (is_content) rest.remove_suffix(kContentPath.size());
    id = canonical_id(rest);
  }

  std::string id;
  bool is_content = false;
};

/// The caller's stored states, followed by the configured ones that they do not hide, of the model
/// that the query names. A stored one is listed even if its model is no longer offered.
std::vector<StateRecord> visible_states(const http::Request& request, Services& services,
                                        const std::optional<std::string>& id = {}) {
  const std::string tenant = services.tenant(request);
  std::vector<StateRecord> records =
      id ? services.states.list(tenant, *id) : services.states.list(tenant);
  const ModelCatalog& catalog = services.models.catalog();
  for (const Offer& model : catalog.list()) {
    for (const std::string& configured : configured_states(*model, services.models)) {
      const StateKey key{tenant, configured, model->id};
      if (id.value_or(configured) == configured && !services.states.find(key))
        records.push_back({.key = key, .kind = kConfigured, .created = model_time()});
    }
  }
  const std::string_view name = request.parameter("model").value_or("");
  if (name.empty()) return records;
  const std::optional<ModelChoice> choice = catalog.resolve(name);
  const std::string_view model = choice ? choice->model->id : name;
  std::erase_if(records, [&](const StateRecord& record) { return record.key.model != model; });
  return records;
}

[[noreturn]] void refuse_state(const std::string& id) {
  throw http::Refusal(404, fmt::format("there is no state {}. /v1/states lists yours.", quote(id)),
                      {}, "state_not_found");
}

StateRecord named_state(const http::Request& request, Services& services, const std::string& id) {
  std::vector<StateRecord> records = visible_states(request, services, id);
  if (records.empty()) refuse_state(id);
  if (records.size() == 1) return std::move(records.front());
  throw http::Refusal(
      400,
      fmt::format("both {} and {} have a state {}. Choose one with ?model=NAME.",
                  quote(records[0].key.model), quote(records[1].key.model), quote(id)),
      "model", "missing_required_parameter");
}

StateRecord own_state(const http::Request& request, Services& services, const std::string& id) {
  StateRecord record = named_state(request, services, id);
  if (record.kind != kConfigured) return record;
  throw http::Refusal(
      403, fmt::format("the state {} is the operator's. It can only be used.", quote(id)));
}

JsonText list_states(const http::Request& request, Services& services) {
  std::optional<int> limit = Field::kMostInt;
  if (const auto text = request.parameter("limit")) limit = parse_within(*text, 1, Field::kMostInt);
  if (!limit) throw http::Refusal(400, "limit must be a whole number of 1 or more.", "limit");
  const std::string_view after = request.parameter("after").value_or("");
  std::vector<StateRecord> records = visible_states(request, services);
  std::erase_if(records, [&](const StateRecord& record) { return record.key.id <= after; });
  std::ranges::stable_sort(
      records, {}, [](const StateRecord& record) -> const std::string& { return record.key.id; });

  // The next page starts after an id, so the states that share one stay together.
  Items page;
  std::string last;
  for (const StateRecord& record : records) {
    if (std::ssize(page) >= *limit && record.key.id != last) break;
    page.push_back(describe_state(record));
    last = record.key.id;
  }
  return object({{"object", "list"},
                 {"data", page},
                 {"has_more", page.size() < records.size()},
                 {"last_id", text_or_null(last)}});
}

http::Response get_state(const http::Request& request, Services& services) {
  const StatePath path(request);
  if (!path.is_content)
    return {.body = describe_state(named_state(request, services, path.id)).text()};
  const std::optional<Bytes> content =
      services.states.content(own_state(request, services, path.id).key);
  if (!content) refuse_state(path.id);
  return {
      .body = std::string(content->text()),
      .content_type = std::string(schema::kFile),
      .headers = {{"Content-Disposition", "attachment"}, {"X-Content-Type-Options", "nosniff"}}};
}

JsonText put_state(const http::Request& request, Services& services) {
  const StatePath path(request);
  if (!path.is_content)
    throw http::Refusal(404, "a state's file goes to /v1/states/ID/content.", {}, "unknown_url");
  return describe_state(store_state_file(path.id, request.body, services.context(request)));
}

JsonText delete_state(const http::Request& request, Services& services) {
  const StatePath path(request);
  if (path.is_content)
    throw http::Refusal(404, "a state is deleted at /v1/states/ID.", {}, "unknown_url");
  if (!services.states.remove(own_state(request, services, path.id).key)) refuse_state(path.id);
  return object({{"id", path.id}, {"object", "state"}, {"deleted", true}});
}

}  // namespace

void add_state_routes(http::Router& router, const std::string& base, Services& services) {
  const std::string below = fmt::format("{}{}*", base, kStatePath);
  const auto get = [&services](const http::Request& request) {
    return get_state(request, services);
  };
  router.add(call_route(base + "/states", read_new_state, services));
  router.add(plain_route("GET", base + "/states", list_states, services));
  router.add({"GET", below, http::at_once(get), services.api_key_guard()});
  router.add(plain_route("PUT", below, put_state, services));
  router.add(plain_route("DELETE", below, delete_state, services));
}

}  // namespace godwit::server::openai
