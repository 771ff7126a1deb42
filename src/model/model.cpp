#include "model/model.hpp"

#include <algorithm>

#include "model/encoder.hpp"
#include "model/fit.hpp"
#include "model/split.hpp"

namespace godwit {

std::shared_ptr<Executor> LoadedModel::bind(const Capacity& capacity) const {
  if (host) return bind_split(definition, host_layers, *host, *device, weights, capacity);
  return device->bind(definition.program, weights, capacity);
}

LoadedModel load_model(const Checkpoint& checkpoint, std::shared_ptr<Device> device,
                       const LoadOptions& options) {
  LoadedModel model{.definition = define_model(
                        checkpoint, {options.precision, options.quantisation, options.hooks}),
                    .device = std::move(device),
                    .host = options.host};
  const Program& program = model.definition.program;
  const int layers = model.definition.info.layers;
  if (model.host) model.host_layers = layers - std::clamp(options.device_layers, 0, layers);
  const std::size_t on_host = model.host ? model.definition.layers[model.host_layers].weight : 0;
  check_fit(checkpoint, model, options);
  model.initial_state = carried_state(checkpoint, program);

  WeightEncoder encoder(checkpoint, options.threads);
  const std::uint64_t total = program.weight_bytes();
  std::uint64_t done = 0;
  for (std::size_t i = 0; i < program.weights.size(); ++i) {
    std::shared_ptr<Weight> weight =
        (i < on_host ? model.host : model.device)->allocate(program.weights[i]);
    encoder.encode(model.definition.sources[i], program.weights[i],
                   [&](int first_row, std::span<const std::byte> rows) {
                     weight->write(first_row, rows);
                     if (options.progress) options.progress(done += rows.size(), total);
                   });
    model.weights.push_back(std::move(weight));
  }
  return model;
}

}  // namespace godwit
