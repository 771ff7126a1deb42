#include "server/core/model_loader.hpp"

#include <algorithm>
#include <set>

#include <spdlog/spdlog.h>

#include "api/loading.hpp"
#include "api/model_parts.hpp"
#include "base/error.hpp"
#include "base/file_source.hpp"
#include "base/shortage.hpp"
#include "model/fit.hpp"
#include "model/memory_budget.hpp"
#include "server/core/adapters.hpp"
#include "server/core/model_origin.hpp"

namespace godwit::server {
namespace {

std::vector<std::shared_ptr<Device>> open_devices(ModelOptions options) {
  std::vector<std::shared_ptr<Device>> devices;
  for (const std::string& selector : split_devices(options.device)) {
    options.device = resolve_adapter(selector);
    devices.push_back(choose_device(options));
  }
  return devices;
}

void add_states(StateRegistry& states, const ModelSettings& settings, const Model& model) {
  bool has_default = !settings.options.state.empty();  // The flag overrides the file.
  for (const StateFile& file : settings.states) {
    configure_state(states, {file.id, file.label(), model.load_state(file.path)},
                    file.is_default && !has_default);
    has_default |= file.is_default;
  }
  if (const State& own = model.parts().model.initial_state; !own.empty())
    configure_state(states, {"", kInternalStateName, model.make_state(own)}, false);
}

}  // namespace

ModelBundle load_bundle(const ModelSettings& settings, int most_states, const Progress& progress) {
  ModelOptions options = settings.options;
  options.notify = [](const std::string& text) { spdlog::info(text); };
  options.download_progress = options.load_progress = progress;
  ModelBundle bundle{.settings = settings};
  if (settings.make) {
    for (const std::string& device : split_devices(options.device))
      bundle.replicas.push_back(settings.make(resolve_adapter(device)));
  } else {
    const std::vector<std::shared_ptr<Device>> devices = open_devices(options);
    bundle.origin = std::make_shared<const ModelOrigin>(settings.name, options, settings.id);
    for (const auto& device : devices) bundle.replicas.push_back(bundle.origin->load(device));
  }
  bundle.states = std::make_shared<StateRegistry>(
      most_states,
      fmt::format(
          "Name one that /v1/states lists. Of those sent to ai00's routes, the server keeps "
          "each key's {} latest, until the model changes.",
          most_states));
  add_states(*bundle.states, settings, bundle.replicas.front());
  return bundle;
}

void check_files(const ModelSettings& settings, const Progress& download) {
  if (settings.make) return;
  ModelOptions options = settings.options;
  options.download_progress = download;
  std::ignore = ModelOrigin(settings.name, options);
  for (const StateFile& state : settings.states)
    std::ignore = open_tensor_file(file_source(state.path));
}

std::function<bool(const ServedModel&)> competes_for_memory(const ModelSettings& settings) {
  if (settings.make) return [](const ServedModel&) { return true; };
  const ModelOptions& options = settings.options;
  const Definition next = define_model(open_source(settings.name, options).checkpoint,
                                       {options.precision, options.quantisation});
  const double share = std::min(1.0, static_cast<double>(options.gpu_layers) / next.info.layers);
  std::set<std::string> ids;
  for (const std::shared_ptr<Device>& device : open_devices(options)) {
    const auto weights = static_cast<double>(memory_need(next.program, {}, *device).weights);
    const double own = device->info().kind == DeviceKind::Cpu ? weights : share * weights;
    if (own > static_cast<double>(device->info().memory))
      return [](const ServedModel&) { return false; };
    ids.insert(device->info().id);
  }
  return [ids](const ServedModel& other) {
    return std::ranges::any_of(other.bundle().replicas,
                               [&](const Model& model) { return ids.contains(model.device().id); });
  };
}

bool has_room_for_batch(const ModelBundle& bundle, int sequences) {
  if (const int most = bundle.settings.engine.max_batch; most > 0)
    sequences = std::min(sequences, most);
  return std::ranges::all_of(bundle.replicas, [&](const Model& replica) {
    const LoadedModel& model = replica.parts().model;
    const MemoryNeed need = memory_need(model, {sequences});
    return need.slots + need.buffers <=
           model.device->available_memory() + MemoryBudget::of(*model.device).held();
  });
}

void naming_a_shortage(const std::function<void()>& load) try {
  load();
} catch (const std::exception& error) {
  const char* what = shortage_of(error);
  if (what == nullptr) throw;
  fail(ErrorCode::OutOfMemory,
       "the host ran out of {}. Use a smaller model, or close other programs.", what);
}

}  // namespace godwit::server
