#include "backend/cuda/device.hpp"

#include <fmt/core.h>

#include "backend/cuda/executor.hpp"
#include "backend/cuda/lowering.hpp"

namespace godwit::cuda {
namespace {

constexpr int kOldestArchitecture = 75;

int architecture(const cudaDeviceProp& properties) {
  return properties.major * 10 + properties.minor;
}

cudaDeviceProp properties_of(int ordinal) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, ordinal), "describe a GPU");
  return properties;
}

DeviceInfo describe(int ordinal, const cudaDeviceProp& properties) {
  return {.id = fmt::format("cuda:{}", ordinal),
          .kind = properties.integrated != 0 ? DeviceKind::IntegratedGpu : DeviceKind::DiscreteGpu,
          .name = properties.name,
          .features = fmt::format("sm_{}", architecture(properties)),
          .memory = properties.totalGlobalMem,
          .backend = "Cuda"};
}

std::string explain_absence(cudaError_t status) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  // The runtime for Windows cannot tell an old driver from none.
  if (driver == 0) {
    return fmt::format("there is no NVIDIA driver for CUDA {}. Install one to use an NVIDIA GPU",
                       CUDART_VERSION / 1000);
  }
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format(
        "the NVIDIA driver supports CUDA {}, but this build needs {}. Update the driver",
        driver / 1000, CUDART_VERSION / 1000);
  }
  return fmt::format("{}. Check nvidia-smi and CUDA_VISIBLE_DEVICES", cudaGetErrorString(status));
}

class CudaDevice final : public Device {
 public:
  CudaDevice(int ordinal, const Options& options)
      : info_(describe(ordinal, properties_of(ordinal))),
        context_(std::make_shared<Context>(ordinal, options)) {
    info_.features +=
        context_->blas() != nullptr ? ", cuBLASLt" : ", without cuBLASLt, so prompts are slow";
  }

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }

  [[nodiscard]] std::uint64_t available_memory() const override {
    context_->activate();
    std::size_t available = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&available, &total), "measure free memory");
    return available;
  }

  [[nodiscard]] bool grows_on_demand() const override { return context_->can_page(); }

  [[nodiscard]] std::uint64_t footprint(const WeightSpec& spec) const override {
    // The driver hands out large allocations in whole pages.
    constexpr std::uint64_t kPage = 2 << 20;
    const std::uint64_t bytes = DeviceWeight::bytes_of(spec);
    return bytes > kPage / 2 ? round_up(bytes, kPage) : bytes;
  }

  [[nodiscard]] std::uint64_t slot_footprint(const Program& program) const override {
    return slot_bytes_of(lower(program, *context_));
  }

  std::shared_ptr<Weight> allocate(const WeightSpec& spec) override {
    return std::make_shared<DeviceWeight>(context_, spec);
  }

  std::shared_ptr<Executor> bind(const Program& program, Weights weights,
                                 const Capacity& capacity) override {
    return std::make_shared<CudaExecutor>(context_, program, std::move(weights), capacity);
  }

 private:
  DeviceInfo info_;
  std::shared_ptr<const Context> context_;
};

}  // namespace

void enumerate(DeviceList& list) {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    list.missing.push_back({"cuda", explain_absence(status)});
    return;
  }
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    const cudaDeviceProp properties = properties_of(ordinal);
    DeviceInfo info = describe(ordinal, properties);
    if (architecture(properties) >= kOldestArchitecture) {
      list.devices.push_back(std::move(info));
    } else {
      list.missing.push_back(
          {info.id, fmt::format("the {} is {}, and the kernels need sm_{} or later", info.name,
                                info.features, kOldestArchitecture)});
    }
  }
}

std::shared_ptr<Device> open(int ordinal, const Options& options) {
  return std::make_shared<CudaDevice>(ordinal, options);
}

}  // namespace godwit::cuda
