#include "backend/webgpu/device.hpp"

#include <algorithm>

#include "backend/webgpu/executor.hpp"
#include "backend/webgpu/weight.hpp"
#include "base/error.hpp"

namespace godwit::webgpu {
namespace {

DeviceInfo describe(int index, const Adapter& adapter) {
  return {.id = fmt::format("webgpu:{}", index),
          .kind = adapter.kind,
          .name = adapter.name,
          .features = fmt::format("{}, {}", adapter.features.f16 ? "f16" : "no f16",
                                  adapter.features.subgroups ? "subgroups" : "no subgroups"),
          .memory = adapter.memory,
          .backend = adapter.backend};
}

class WebGpuDevice final : public Device {
 public:
  WebGpuDevice(int index, const Adapter& adapter)
      : info_(describe(index, adapter)),
        context_(std::make_shared<Context>(open_adapter(index), adapter)) {}

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }
  [[nodiscard]] std::uint64_t available_memory() const override {
    return context_->gpu().available_memory();
  }

  [[nodiscard]] std::uint64_t footprint(const WeightSpec& spec) const override {
    return footprint_of(spec);
  }

  std::shared_ptr<Weight> allocate(const WeightSpec& spec) override {
    return std::make_shared<DeviceWeight>(context_, spec);
  }

  std::shared_ptr<Executor> bind(const Program& program, Weights weights,
                                 const Capacity& capacity) override {
    return std::make_shared<WebGpuExecutor>(context_, program, std::move(weights), capacity);
  }

 private:
  DeviceInfo info_;
  std::shared_ptr<Context> context_;
};

}  // namespace

void enumerate(DeviceList& list) {
  try {
    int index = 0;
    for (const Adapter& adapter : find_adapters())
      list.devices.push_back(describe(index++, adapter));
  } catch (const Error& error) {
    list.missing.push_back({"webgpu", error.what()});
  }
}

std::shared_ptr<Device> open(int index, const Options& options) {
  Adapter adapter = find_adapters().at(index);
  adapter.features = {adapter.features.f16 && options.features.f16,
                      adapter.features.subgroups && options.features.subgroups};
  adapter.limits = options.limits.value_or(adapter.limits);
  // Shaders count a buffer's bytes in 32 bits.
  adapter.limits.binding_bytes = std::min<std::uint64_t>(adapter.limits.binding_bytes, 1U << 31);
  return std::make_shared<WebGpuDevice>(index, adapter);
}

}  // namespace godwit::webgpu
