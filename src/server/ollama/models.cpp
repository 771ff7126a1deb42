#include <fmt/core.h>

#include "formats/own_file.hpp"
#include "server/core/model_list.hpp"
#include "server/core/stamps.hpp"
#include "server/ollama/endpoints.hpp"
#include "text/template_choice.hpp"

namespace godwit::server::ollama {
namespace {

std::string family_of(const ModelInfo& info) { return fmt::format("rwkv{}", info.version); }

/// From the large matrices alone.
std::string rough_size(const ModelInfo& info) {
  const int squares = info.version == 7 ? 4 : info.version == 4 ? 5 : 6;
  const double layer = squares * info.width + 2.0 * info.hidden;
  const double count = info.width * (2.0 * info.vocabulary + info.layers * layer);
  return count < 1e9 ? fmt::format("{:.1f}M", count / 1e6) : fmt::format("{:.1f}B", count / 1e9);
}

JsonText details_of_model(const std::optional<ModelInfo>& info) {
  const std::string family = info ? family_of(*info) : "rwkv";
  return object({{"parent_model", ""},
                 {"format", "godwit"},
                 {"family", family},
                 {"families", array({family})},
                 {"parameter_size", info ? rough_size(*info) : "unknown"},
                 {"quantization_level", "unknown"}});
}

/// Its digest is of its name and size, which are known without loading it.
JsonText describe_listed(const ListedModel& listed, Services& services) {
  const OfferedModel& model = *listed.model;
  const std::shared_ptr<ServedModel> served =
      listed.state.empty() ? services.models.peek(model.id) : nullptr;
  const bool on_gpu = served && served->model().device().kind != DeviceKind::Cpu;
  const std::string identity = fmt::format("{} {}", listed.id(), model.bytes);
  return object({{"name", listed.id()},
                 {"model", listed.id()},
                 {"modified_at", rfc3339_time(model_time())},
                 {"expires_at", "2999-01-01T00:00:00Z"},
                 {"size", model.bytes},
                 {"size_vram", on_gpu ? model.bytes : 0},
                 {"digest", digest_of(std::as_bytes(std::span(identity)))},
                 {"context_length", services.settings.limits.prompt_tokens},
                 {"details", details_of_model(model.info)}});
}

}  // namespace

JsonText list_offered(const http::Request& request, Services& services) {
  Items models;
  for (const ListedModel& listed : list_models(request, services))
    models.push_back(describe_listed(listed, services));
  return object({{"models", models}});
}

JsonText list_loaded(const http::Request& /*request*/, Services& services) {
  Items models;
  for (const Offer& model : services.models.catalog().list()) {
    if (services.models.peek(model->id)) models.push_back(describe_listed({model}, services));
  }
  return object({{"models", models}});
}

// Apps ask this of every model that is listed, so it must load none.
JsonText show_model(const Field& body, const http::Request& request, Services& services) {
  body.check_names({"model", "name", "verbose"});
  const Offer model =
      find_listed(request, services, body.any_of({"model", "name"}).string_or("")).model;
  services.models.require_info(*model);
  const ModelInfo& info = *model->info;
  const std::string family = family_of(info);
  Items capabilities{"completion", "tools"};
  if (model->chat_template.reasons) capabilities.emplace_back("thinking");
  if (info.embedder) capabilities = Items{JsonText("embedding")};
  return object(
      {{"modelfile", ""},
       {"parameters", ""},
       {"template", jinja_template(model->chat_template)},
       {"modified_at", rfc3339_time(model_time())},
       {"details", details_of_model(info)},
       {"capabilities", capabilities},
       {"model_info", object({{"general.architecture", family},
                              {"general.basename", model->id},
                              {family + ".block_count", info.layers},
                              {family + ".context_length", services.settings.limits.prompt_tokens},
                              {family + ".embedding_length", info.width},
                              {family + ".vocab_size", info.vocabulary}})}});
}

}  // namespace godwit::server::ollama
