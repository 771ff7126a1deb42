#include "server/core/settings.hpp"

#include <algorithm>

#include "api/devices.hpp"
#include "base/error.hpp"

namespace godwit::server {

void copy_own_settings(const ModelSettings& from, ModelSettings& to) {
  to.name = from.name;
  to.make = from.make;
  to.id = from.id;
  to.aliases = from.aliases;
  to.states = from.states;
  to.options.loras = from.options.loras;
  to.options.state = from.options.state;
  to.options.tokenizer = from.options.tokenizer;
  to.options.chat_template = from.options.chat_template;
  to.options.speakers = from.options.speakers;
  to.options.draft = from.options.draft;
  to.options.reranker = from.options.reranker;
  to.is_embedder = from.is_embedder;
}

ModelSettings another_model(ModelSettings common, std::string name) {
  ModelSettings own;
  own.name = std::move(name);
  copy_own_settings(own, common);
  return common;
}

void choose_default_model(Settings& settings) {
  ModelSettings& model = settings.model;
  if (!model.name.empty() || settings.further_models.empty() ||
      settings.further_models.front().is_embedder)
    return;
  if (!model.options.loras.empty() || !model.states.empty() || !model.options.state.empty()) {
    fail(
        ErrorCode::InvalidArgument,
        "[[lora]], [[state]] and model.initial_state belong to [model], which has no name. For one "
        "of [[models]], write [[models.lora]] and [[models.state]].");
  }
  model = std::move(settings.further_models.front());
  settings.further_models.erase(settings.further_models.begin());
}

std::vector<std::string> split_devices(std::string_view list) {
  std::vector<std::string> selectors(1);
  for (const char c : list) {
    if (c == ',') selectors.emplace_back();
    if (c != ',' && c != ' ') selectors.back() += c;
  }
  return selectors;
}

bool is_device_list(std::string_view list) {
  return std::ranges::all_of(split_devices(list), is_device_selector);
}

}  // namespace godwit::server
