#pragma once

#include <memory>
#include <string>

#include <gtest/gtest.h>

#include "graph/device.hpp"

namespace godwit::test {

/// A test that runs on every kind of device: each CPU instruction set, CUDA, CUDA as it runs on
/// older cards and without cuBLASLt, WebGPU, and WebGPU with no optional feature or raised limit.
/// One that is absent skips the test, or fails it if its back end
/// is named in GODWIT_REQUIRE_DEVICE.
class OnEveryDevice : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  [[nodiscard]] const std::shared_ptr<Device>& device() const { return device_; }
  [[nodiscard]] bool on_cpu() const { return device_->info().kind == DeviceKind::Cpu; }

 private:
  std::shared_ptr<Device> device_;
};

/// One of the CUDA kinds, as if cuBLASLt were missing.
std::shared_ptr<Device> open_without_blas(const std::string& kind);

}  // namespace godwit::test

#ifdef __aarch64__
#define CPU_INSTRUCTION_SETS "neon", "portable"
#else
#define CPU_INSTRUCTION_SETS "avx512_vnni", "avx512", "avx_vnni", "avx2", "portable"
#endif

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name.
#define RUN_ON_EVERY_DEVICE(Suite)                                                                \
  using Suite = ::godwit::test::OnEveryDevice;                                                    \
  INSTANTIATE_TEST_SUITE_P(On, Suite,                                                             \
                           testing::Values(CPU_INSTRUCTION_SETS, "cuda", "cuda_80", "cuda_basic", \
                                           "webgpu", "webgpu_basic"),                             \
                           [](const auto& instance) { return instance.param; })
/// Adds the instruction sets that round to bf16, which the usual tolerances do not cover.
#define RUN_WITH_BF16(Suite)                                                   \
  INSTANTIATE_TEST_SUITE_P(Bf16, Suite, testing::Values("avx512_bf16", "amx"), \
                           [](const auto& instance) { return instance.param; })
// NOLINTEND(bugprone-macro-parentheses)
