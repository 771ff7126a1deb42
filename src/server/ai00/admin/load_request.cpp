#include "server/ai00/admin/load_request.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "server/ai00/config_models.hpp"
#include "server/ai00/config_schema.hpp"
#include "server/ai00/paths.hpp"
#include "server/core/model_files.hpp"

namespace godwit::server::ai00 {
namespace {
namespace fs = std::filesystem;

constexpr const char* kQuantFlags[] = {"--quant", "--quant-int6", "--quant-nf4", "--quant-sf4"};

/// Applies the server's flags that the request does not override, and logs which they are.
void keep_flags(const Settings& settings, const Field& body, ModelSettings& model,
                const Warn& warn) {
  const ModelOptions& flags = settings.model.options;
  ModelOptions& options = model.options;
  std::vector<std::string> kept;
  const auto keeps = [&](const char* flag, std::initializer_list<const char*> fields) {
    const auto is_set = [&](const char* field) { return static_cast<bool>(body[field]); };
    if (!settings.flag_given(flag) || std::ranges::any_of(fields, is_set)) return false;
    kept.emplace_back(flag);
    return true;
  };
  if (keeps("--device", {"adapter"})) options.device = flags.device;
  if (keeps("--embed-device", {"embed_device"})) options.embed_on_cpu = flags.embed_on_cpu;
  if (keeps("--precision", {"precision"})) options.precision = flags.precision;
  if (keeps("--token-chunk-size", {"token_chunk_size"}))
    options.token_chunk_size = flags.token_chunk_size;
  if (keeps("--max-batch", {"max_batch"})) model.engine.max_batch = settings.model.engine.max_batch;
  if (keeps("--tokenizer", {"tokenizer_path"})) options.tokenizer = flags.tokenizer;
  if (keeps("--template", {"chat_template"})) options.chat_template = flags.chat_template;
  if (keeps("--state", {"state", "initial_state"})) {
    options.state = flags.state;
    std::ranges::copy_if(settings.model.states, std::back_inserter(model.states),
                         &StateFile::from_flag);
  }
  if (keeps("--draft", {"draft"})) options.draft = flags.draft;
  // A saved model has its adapters and its quantisation in it already.
  if (!is_saved_model(model.name)) {
    if (keeps("--lora", {"lora"})) options.loras = flags.loras;
    for (const char* flag : kQuantFlags) {
      if (keeps(flag, {"quant", "quant_type"})) options.quantisation = flags.quantisation;
    }
  } else if (settings.flag_given("--lora")) {
    warn(fmt::format("--lora is left out, since {} is a saved model.", model.name));
  }
  if (!kept.empty())
    warn(fmt::format("{} is loaded with the server's {}.", model.name, fmt::join(kept, ", ")));
}

/// A request that gives only one of quant and quant_type takes the other from the flags.
Json with_both_quant_fields(const Settings& settings, const Field& body) {
  Json request = body.json();
  const bool flagged = std::ranges::any_of(kQuantFlags, settings.flag_given);
  const auto [layers, type] = quant_fields(settings.model.options.quantisation);
  if (flagged && body["quant"] && !body["quant_type"]) request["quant_type"] = type;
  if (flagged && body["quant_type"] && !body["quant"] && body["quant_type"].json() != "None")
    request["quant"] = layers;
  return request;
}

}  // namespace

ModelSettings read_load_request(const Settings& settings, const Field& body, const Warn& warn) {
  if (body["model_path"].string().empty()) body["model_path"].refuse("must name a file");
  const fs::path& root = settings.admin.model_root;
  const Json request = complete_load_request(with_both_quant_fields(settings, body), warn);
  ModelSettings model = model_settings(request, root, warn);
  const ModelSettings& first = settings.model;
  ModelOptions& options = model.options;
  if (!options.tokenizer.empty() && options.tokenizer != first.options.tokenizer) {
    require_inside(std::array{fs::path(kDefaultTokenizerFile).parent_path(), root},
                   options.tokenizer);
  }
  if (const std::string file = request["initial_state"]; !file.empty())
    options.state = file == first.options.state ? first.options.state : path_in(root, file);
  if (const std::string name = request["draft"]; !name.empty())
    options.draft = name == first.options.draft ? name : path_in(root, name).string();
  if (const std::string name = request["reranker"]; !name.empty())
    options.reranker = name == first.options.reranker ? name : path_in(root, name).string();
  if (const std::string name = request["chat_template"]; !name.empty())
    options.chat_template = ChatTemplate::named(name);

  // A request has no fields for these.
  // Stored states belong to an id, so the configured file keeps its own.
  if (std::error_code ignored; fs::equivalent(model.name, first.name, ignored)) {
    model.id = first.id;
    if (!body["reranker"]) options.reranker = first.options.reranker;
  }
  model.aliases = first.aliases;
  model.defaults = first.defaults;
  options.speakers = first.options.speakers;
  options.threads = first.options.threads;
  options.gpu_layers = first.options.gpu_layers;
  options.instruction_set = first.options.instruction_set;
  options.state_precision = first.options.state_precision;
  const int max_batch = model.engine.max_batch;
  model.engine = first.engine;
  model.engine.max_batch = max_batch;
  keep_flags(settings, body, model, warn);
  return model;
}

}  // namespace godwit::server::ai00
