#include "backend/cpu/device.hpp"

#include <fmt/core.h>

#include "backend/cpu/executor.hpp"
#include "backend/cpu/weight.hpp"
#include "base/system.hpp"

namespace godwit::cpu {
namespace {

int thread_count(const Options& options) {
  return options.threads > 0 ? options.threads : usable_cpu_count();
}

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const Options& options)
      : info_(describe(options)),
        context_(std::make_shared<Context>(select_kernels(options.instruction_set),
                                           thread_count(options))) {}

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }
  [[nodiscard]] std::uint64_t available_memory() const override {
    return host_memory_amount().available;
  }

  [[nodiscard]] std::uint64_t footprint(const WeightSpec& spec) const override {
    return CpuWeight::footprint(spec, context_->kernels);
  }
  std::shared_ptr<Weight> allocate(const WeightSpec& spec) override {
    return std::make_shared<CpuWeight>(context_, spec);
  }

  std::shared_ptr<Executor> bind(const Program& program, Weights weights,
                                 const Capacity& capacity) override {
    return make_executor(context_, program, std::move(weights), capacity);
  }

 private:
  DeviceInfo info_;
  std::shared_ptr<Context> context_;
};

}  // namespace

DeviceInfo describe(const Options& options) {
  const int threads = thread_count(options);
  return {.id = "cpu",
          .kind = DeviceKind::Cpu,
          .name = cpu_name(),
          .features = fmt::format("{}, {} thread{}", select_kernels(options.instruction_set).name,
                                  threads, threads == 1 ? "" : "s"),
          .memory = host_memory_amount().total,
          .backend = "Cpu"};
}

std::shared_ptr<Device> open(const Options& options) {
  return std::make_shared<CpuDevice>(options);
}

}  // namespace godwit::cpu
