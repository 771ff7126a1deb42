#include "cli/served_model_flags.hpp"

#include <algorithm>

#include <spdlog/spdlog.h>

#include "api/model_parts.hpp"
#include "base/ascii.hpp"
#include "model/random_checkpoint.hpp"
#include "server/core/model_catalog.hpp"
#include "server/core/model_files.hpp"
#include "server/core/uuid.hpp"

namespace godwit::cli {
namespace {

/// An equals sign may also be part of the file's name.
void read_state_flag(const std::string& text, ServedModelFlags& flags) {
  std::error_code ignored;
  const std::size_t sign = text.find('=');
  if (text.empty()) refuse("a name", text);
  if (sign == std::string::npos || std::filesystem::exists(text, ignored)) {
    if (!flags.model.state.empty())
      refuse("ID=FILE, since only one state can be the default", text);
    flags.model.state = text;
    return;
  }
  const std::string id = server::canonical_id(text.substr(0, sign));
  if (id.empty() || id == server::kNilUuid || sign + 1 == text.size())
    refuse("FILE or ID=FILE", text);
  if (std::ranges::count(flags.states, id, &server::StateFile::id) > 0)
    refuse("an id that no other state has", text);
  flags.states.push_back({.path = text.substr(sign + 1), .id = id, .from_flag = true});
}

/// A flag replaces the whole of a list that the file gives.
server::ModelSettings with_flags(Command command, ServedModelFlags& flags,
                                 server::ModelSettings model) {
  // A saved model already has its LoRAs and quantisation.
  const bool saved = server::is_saved_model(model.name);
  if (saved || command.given("--lora")) model.options.loras.clear();
  if (saved || command.given("--quant") || command.given("--quant-int6") ||
      command.given("--quant-nf4") || command.given("--quant-sf4"))
    model.options.quantisation = {};
  const std::filesystem::path initial_state = std::exchange(model.options.state, {});
  static_cast<ModelOptions&>(flags.model) = model.options;
  flags.engine = model.engine;
  flags.names = flags.aliases = {};
  flags.states.clear();
  command.read_again();

  model.options = static_cast<const ModelOptions&>(flags.model);
  if (model.options.state.empty()) model.options.state = initial_state;
  if (!flags.states.empty()) model.states = flags.states;
  if (!flags.aliases.empty()) model.aliases = flags.aliases;
  model.engine = flags.engine;
  model.engine.shared_cache.notify = [](const std::string& text) { spdlog::warn(text); };
  if (command.given("--seed")) model.defaults.seed = flags.sampling.sampling.seed;
  if (flags.sampling.sets_sampler()) model.defaults.sampling = flags.sampling.sampling;
  return model;
}

/// The first that is one, or else the default model.
server::ModelSettings& embedder_among(server::Settings& settings) {
  std::vector<server::ModelSettings>& further = settings.further_models;
  if (further.empty() || server::names_embedder(settings.model)) return settings.model;
  const auto found = std::ranges::find_if(further, server::names_embedder);
  return found != further.end() ? *found : settings.model;
}

}  // namespace

void apply_served_model_flags(Command command, ServedModelFlags& flags,
                              server::Settings& settings) {
  if (!flags.names.empty()) {
    settings.model.name = flags.names.front();
    settings.model.id.clear();
    std::erase_if(settings.further_models, [](const auto& model) { return !model.is_embedder; });
    for (const std::string& name : std::span(flags.names).subspan(1))
      settings.further_models.push_back(server::another_model(settings.common, name));
  }
  server::choose_default_model(settings);
  const std::string asked =
      flags.model.device == "ask" ? choose_device(flags.model)->info().id : "";
  const std::string reranker = flags.model.reranker;
  const auto apply = [&](server::ModelSettings& model) {
    const server::ModelSettings own = model;
    model = with_flags(command, flags, own);
    model.options.reranker = own.options.reranker;
    if (&model != &settings.model) server::copy_own_settings(own, model);
    if (!asked.empty()) model.options.device = asked;
  };
  apply(settings.model);
  apply(settings.common);
  std::ranges::for_each(settings.further_models, apply);
  if (!reranker.empty()) embedder_among(settings).options.reranker = reranker;
  if (flags.shape.empty()) return;
  settings.model.make = [shape = flags.shape,
                         common = settings.model.options](const std::string& device) {
    ModelOptions options = common;
    options.device = device;
    return random_model(*std::ranges::find(released_shapes(), shape, &ModelShape::name), options);
  };
}

void add_served_model_flags(Command command, ServedModelFlags& flags) {
  const auto append_to = [](std::vector<std::string>& values) {
    return [&values](const std::string& text) {
      if (text.find_first_not_of(" \t\r\n") == std::string::npos) refuse("a name", text);
      values.push_back(text);
    };
  };
  command
      .option("-m,--model", "NAME", append_to(flags.names),
              "A file or folder, a name from `godwit models`, hf:OWNER/REPO[/FILE], or demo. "
              "Repeatable; the first is the default")
      .repeatable()
      .excludes(add_shape_flag(command, flags.shape));
  command
      .option("--alias", "NAME", append_to(flags.aliases),
              "Another name for the default model, or * for any. Repeatable")
      .repeatable();
  command
      .option(
          "--state", "FILE|ID=FILE", [&](const std::string& text) { read_state_flag(text, flags); },
          "A tuned or saved state for the default model to start from; with an id, for the "
          "requests that name it. Repeatable")
      .repeatable();
  static constexpr const char* kDevices =
      "auto, economical, ask, cpu, cuda[:N] or webgpu[:N]; a list with commas runs a replica on "
      "each";
  const auto set_devices = [&](const std::string& text) {
    flags.model.device = lower_case(text);
    if (flags.model.device != "ask" && !server::is_device_list(flags.model.device))
      refuse(kDevices, text);
  };
  command.option("--device", "NAME", set_devices, kDevices).shows_default(flags.model.device);
  add_other_model_flags(command, flags.model);
  add_engine_flags(command, flags.engine);
  add_reranker_flag(command, flags.model);
  add_speculation_flags(command, flags.model, flags.engine.speculate);
  command.number("--max-queue", flags.engine.max_queue,
                 "Requests that may wait for room in the batch", 1);
  command.number(
      "--parking-bytes", flags.engine.parking_bytes,
      "For the states of answers that yield their slots; by default, from the free memory", 0);
  add_template_flag(command, flags.model);
  add_sampler_flags(command, flags.sampling);
}

}  // namespace godwit::cli
