#include <fmt/core.h>

#include "api/model_parts.hpp"
#include "server/core/model_origin.hpp"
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

JsonText details_of_model(const ModelInfo& info) {
  return object({{"parent_model", ""},
                 {"format", "godwit"},
                 {"family", family_of(info)},
                 {"families", array({family_of(info)})},
                 {"parameter_size", rough_size(info)},
                 {"quantization_level", "unknown"}});
}

/// 0 for a model that has no files.
std::uintmax_t bytes_on_disk(const ServedModel& served) {
  if (!served.bundle().origin) return 0;
  std::uintmax_t total = 0;
  for (const std::filesystem::path& file : served.bundle().origin->files()) {
    std::error_code error;
    if (const std::uintmax_t bytes = std::filesystem::file_size(file, error); !error)
      total += bytes;
  }
  return total;
}

}  // namespace

JsonText list_models(const http::Request& /*request*/, Services& services) {
  const std::shared_ptr<ServedModel> served = services.models.find();
  const Model& model = served->model();
  const std::uintmax_t bytes = bytes_on_disk(*served);
  const JsonText entry = object({{"name", model.name()},
                                 {"model", model.name()},
                                 {"modified_at", rfc3339_time(model_time())},
                                 {"expires_at", "2999-01-01T00:00:00Z"},
                                 {"size", bytes},
                                 {"size_vram", model.device().kind == DeviceKind::Cpu ? 0 : bytes},
                                 {"digest", model.parts().fingerprint.digest()},
                                 {"context_length", services.settings.limits.prompt_tokens},
                                 {"details", details_of_model(model.info())}});
  return object({{"models", array({entry})}});
}

JsonText show_model(const Field& body, const CallContext& context) {
  body.check_names({"model", "name", "verbose"});
  const Model& model = context.model();
  const ModelInfo& info = model.info();
  const std::string family = family_of(info);
  Items capabilities{"completion", "tools"};
  if (model.chat_template().reasons) capabilities.emplace_back("thinking");
  return object(
      {{"modelfile", ""},
       {"parameters", ""},
       {"template", jinja_template(model.chat_template())},
       {"modified_at", rfc3339_time(model_time())},
       {"details", details_of_model(info)},
       {"capabilities", capabilities},
       {"model_info", object({{"general.architecture", family},
                              {"general.basename", model.name()},
                              {family + ".block_count", info.layers},
                              {family + ".context_length", context.limits().prompt_tokens},
                              {family + ".embedding_length", info.width},
                              {family + ".vocab_size", info.vocabulary}})}});
}

}  // namespace godwit::server::ollama
