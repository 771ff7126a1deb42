#include "model/model.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "formats/own_file.hpp"
#include "model/embedder.hpp"
#include "model/encoder.hpp"
#include "model/fit.hpp"
#include "model/memory_budget.hpp"
#include "model/split.hpp"

namespace godwit {
namespace {

void check_half_state(const LoadedModel& model) {
  if (model.definition.info.head_size == 0) {
    fail(ErrorCode::Unsupported,
         "--state-precision fp16 narrows the matrices of a state, and RWKV-{} has none. Leave the "
         "flag out.",
         model.definition.info.version);
  }
  if (model.device->info().kind == DeviceKind::Cpu || model.host_layers > 0) {
    fail(ErrorCode::Unsupported,
         "--state-precision fp16 needs every layer on a GPU: the CPU keeps states in fp32. Leave "
         "the flag out, or choose a GPU and no --gpu-layers.");
  }
}

void check_reranker(const Checkpoint& checkpoint, const LoadedModel& model) {
  const std::vector<int> sources = reranker_sources(checkpoint);
  if (sources.empty() || std::ranges::min(sources) >= model.host_layers) return;
  fail(ErrorCode::Unsupported,
       "the reranker reads the states of the last {} layers, which must be on one device. Raise "
       "--gpu-layers, or use --device cpu.",
       model.definition.info.layers - std::ranges::min(sources));
}

}  // namespace

std::shared_ptr<Executor> LoadedModel::bind(const Capacity& capacity) const {
  if (host) return bind_split(definition, host_layers, *host, *device, weights, capacity);
  return device->bind(definition.program, weights, capacity);
}

LoadedModel load_model(const Checkpoint& checkpoint, std::shared_ptr<Device> device,
                       const LoadOptions& options) {
  LoadedModel model{
      .definition = define_model(checkpoint, {options.precision, options.quantisation,
                                              options.hooks, options.state_precision}),
      .device = std::move(device),
      .host = options.host};
  const Program& program = model.definition.program;
  const int layers = model.definition.info.layers;
  if (model.host) model.host_layers = layers - std::clamp(options.device_layers, 0, layers);
  if (options.state_precision == Precision::Fp16) check_half_state(model);
  check_reranker(checkpoint, model);
  MemoryBudget::Claim claim(*model.device, memory_need(model, options.capacity).total());
  check_fit(checkpoint, model, options);
  model.initial_state = carried_state(checkpoint, program);

  WeightEncoder encoder(checkpoint, options.threads, model.definition.equalised);
  const std::uint64_t total = program.weight_bytes();
  std::uint64_t done = 0;
  std::string digests;
  for (std::size_t i = 0; i < program.weights.size(); ++i) {
    const bool on_host = model.host && is_lower(model.definition, model.host_layers, i);
    std::shared_ptr<Weight> weight =
        (on_host ? model.host : model.device)->allocate(program.weights[i]);
    if (!on_host) claim.took(model.device->footprint(program.weights[i]));
    encoder.encode(model.definition.sources[i], program.weights[i],
                   [&](int first_row, std::span<const std::byte> rows) {
                     weight->write(first_row, rows);
                     digests += digest_of(rows);
                     if (options.progress) options.progress(done += rows.size(), total);
                   });
    model.weights.push_back(std::move(weight));
  }
  checkpoint.verify();
  if (options.hooks.empty()) model.digest = digest_of(std::as_bytes(std::span(digests)));
  return model;
}

}  // namespace godwit
