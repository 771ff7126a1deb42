#include "server/server_info.hpp"

#include "server/openai/json_text.hpp"
#include "text/template_choice.hpp"

namespace godwit::server {
namespace {

using openai::JsonText;
using openai::object;

JsonText describe(const ServedModel& served) {
  const Model& model = served.model();
  const ModelInfo& info = model.info();
  const DeviceInfo& device = model.device();
  openai::Items states;
  for (const NamedState& state : served.states()->configured())
    states.push_back(object({{"id", state.id}, {"name", state.name}}));
  return object({{"id", model.name()},
                 {"version", info.version},
                 {"layers", info.layers},
                 {"width", info.width},
                 {"vocabulary", info.vocabulary},
                 {"chat_template", template_name(model.chat_template())},
                 {"reasons", model.chat_template().reasons},
                 {"states", states},
                 {"device", object({{"id", device.id},
                                    {"name", device.name},
                                    {"features", device.features},
                                    {"memory", device.memory}})}});
}

const char* name_of(admin::Access access) {
  if (access == admin::Access::Open) return "open";
  return access == admin::Access::Token ? "token" : "closed";
}

}  // namespace

void add_server_info(http::Router& router, const ModelHost& host,
                     std::shared_ptr<const admin::Gate> gate, const http::Route::Guard& guard) {
  const auto answer = [&host, gate = std::move(gate)](const http::Request& request) {
    const std::shared_ptr<ServedModel> served = host.peek();
    return http::Response{.body = object({{"version", GODWIT_VERSION},
                                          {"model", served ? describe(*served) : JsonText()},
                                          {"admin", name_of(gate->access(request))}})
                                      .text()};
  };
  router.add({"GET", "/server_info", http::at_once(answer), guard});
}

}  // namespace godwit::server
