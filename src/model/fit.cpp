#include "model/fit.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "graph/compose.hpp"
#include "model/split.hpp"

namespace godwit {
namespace {

/// One device's share of a model.
struct Share {
  const Device& device;
  std::uint64_t available;
  std::optional<int> host_layers;
  bool on_host = false;

  [[nodiscard]] MemoryNeed need(const Definition& definition, const Capacity& capacity) const {
    if (!host_layers) return memory_need(definition.program, capacity, device);
    const ProgramParts parts = split_program(definition, *host_layers);
    return memory_need(on_host ? parts.lower : parts.upper, capacity, device);
  }
};

std::string remedies(const Checkpoint& checkpoint, const Definition& definition, const Share& share,
                     const LoadOptions& options) {
  std::vector<std::string> found;
  const auto offer = [&](const Share& part, const Definition& changed, const Capacity& capacity,
                         const std::string& how) {
    const std::uint64_t total = part.need(changed, capacity).total();
    if (total <= share.available) found.push_back(fmt::format("{} ({})", how, format_bytes(total)));
    return total <= share.available;
  };
  const auto offer_weights = [&](const Quantisation& quantisation, const std::string& how) {
    return offer(
        share,
        define_model(checkpoint, {Precision::Fp16, quantisation, {}, options.state_precision}),
        options.capacity, how);
  };

  constexpr int kSmallChunk = 32;
  if (options.capacity.slots > 1)
    offer(share, definition, {1, options.capacity.chunk_size}, "a smaller batch");
  if (options.capacity.chunk_size > kSmallChunk) {
    offer(share, definition, {options.capacity.slots, kSmallChunk},
          fmt::format("--token-chunk-size {}", kSmallChunk));
  }
  // In order of accuracy, so the first that fits is the best.
  const bool wide = options.precision == Precision::Fp32;
  const std::string narrow = wide ? "--precision fp16 " : "";
  bool fits = wide && offer_weights(options.quantisation, "--precision fp16");
  fits = fits || offer_weights({.int8 = kAllLayers}, narrow + "--quant all");
  fits = fits || offer_weights({.int6 = kAllLayers}, narrow + "--quant-int6 all");
  if (!fits) offer_weights({.nf4 = kAllLayers}, narrow + "--quant-nf4 all");
  const bool on_gpu = share.device.info().kind != DeviceKind::Cpu;
  if (on_gpu && !share.host_layers && definition.info.ranks.deep_embed > 0)
    offer({share.device, share.available, 0}, definition, options.capacity, "--embed-device cpu");
  for (int layers = definition.info.layers - 1; on_gpu && layers > 0; --layers) {
    const Share rest{share.device, share.available, definition.info.layers - layers};
    if (offer(rest, definition, options.capacity, fmt::format("--gpu-layers {}", layers))) break;
  }

  if (!found.empty()) return fmt::format("It would fit with {}.", fmt::join(found, ", or "));
  return on_gpu ? "Use a smaller model, or --device cpu."
                : "Use a smaller model, or free some memory.";
}

void check_share(const Checkpoint& checkpoint, const Definition& definition, const Share& share,
                 const LoadOptions& options) {
  const MemoryNeed need = share.need(definition, options.capacity);
  if (need.total() <= share.available) return;
  fail(ErrorCode::OutOfMemory,
       "{} does not fit on {}: it needs {} ({} of weights, {} of state, {} of buffers), and {} is "
       "free. {}",
       checkpoint.name(), share.device.info().id, format_bytes(need.total()),
       format_bytes(need.weights), format_bytes(need.slots), format_bytes(need.buffers),
       format_bytes(share.available), remedies(checkpoint, definition, share, options));
}

}  // namespace

MemoryNeed memory_need(const Program& program, const Capacity& capacity, const Device& device) {
  MemoryNeed need;
  for (const WeightSpec& weight : program.weights) need.weights += device.footprint(weight);
  need.buffers = std::min<std::uint64_t>(
      need.weights, device.info().kind == DeviceKind::Cpu ? 192 << 20 : 384 << 20);
  need.slots = device.slot_footprint(program) * capacity.slots;
  // Count the composed form in fp32, which leaves room for a back end's own scratch buffers.
  for (const BufferSpec& buffer :
       compose(program, [](const Operation&) { return false; }).buffers) {
    need.buffers += sizeof(float) * buffer.width * capacity.rows(buffer.rows);
  }
  return need;
}

MemoryNeed memory_need(const LoadedModel& model, const Capacity& capacity) {
  const std::optional<int> layers = model.host ? std::optional(model.host_layers) : std::nullopt;
  return Share{*model.device, 0, layers}.need(model.definition, capacity);
}

void check_fit(const Checkpoint& checkpoint, const LoadedModel& model, const LoadOptions& options) {
  const std::optional<int> layers = model.host ? std::optional(model.host_layers) : std::nullopt;
  check_share(checkpoint, model.definition,
              {*model.device, model.device->available_memory(), layers}, options);
  if (model.host)
    check_share(checkpoint, model.definition,
                {*model.host, model.host->available_memory(), layers, true}, options);
}

}  // namespace godwit
