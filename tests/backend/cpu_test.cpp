// What the CPU's products promise beyond the operations' suite.

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "backend/cpu/device.hpp"
#include "backend/rig.hpp"
#include "support/devices.hpp"

namespace godwit::test {
namespace {

class CpuProducts : public OnEveryDevice {};
INSTANTIATE_TEST_SUITE_P(On, CpuProducts, testing::Values(CPU_INSTRUCTION_SETS),
                         [](const auto& instance) { return instance.param; });

/// A product whose input may be rounded. Its weights depend on the arguments alone.
struct OneProduct {
  OneProduct(const std::shared_ptr<Device>& device, WeightUse use, Encoding encoding, int inputs,
             int outputs)
      : rig(device, inputs), out(rig.buffer(outputs)) {
    const int rows = use == WeightUse::SparseMatrix ? inputs : outputs;
    weights = rig.noise(inputs * outputs);
    const WeightId matrix = is_quantised(encoding)
                                ? rig.packed(use, rows, inputs + outputs - rows, encoding, weights)
                                : rig.weight(use, rows, weights, encoding);
    const BufferId in = rig.buffer(inputs, Encoding::F16);
    rig.emit(Map{.a = rig.input(), .out = in});
    rig.emit(MatMul{in, matrix, out});
  }

  Rig rig;
  BufferId out;
  Values weights;
};

TEST_P(CpuProducts, AreBitIdenticalForAnyRowsAndThreads) {
  using enum Encoding;
  constexpr int kInputs = 1792;  // The sparse product cuts these in two.
  constexpr int kRows = 139;
  Values x = Rig(device(), 1).noise(kRows * kInputs);
  for (float& value : x) value = std::max(value - 0.3F, 0.0F);
  for (const WeightUse use : {WeightUse::Matrix, WeightUse::SparseMatrix}) {
    for (const Encoding encoding : {F16, Int8, NF4, Q4_K, Q6_K}) {
      if (use == WeightUse::SparseMatrix && encoding > SF4) continue;
      const auto run = [&](int threads, int chunk_size) {
        OneProduct product(cpu::open({threads, GetParam()}), use, encoding, kInputs, 270);
        return product.rig.run(product.out, x, chunk_size);
      };
      const Values alone = run(1, 1);
      for (const auto& [threads, chunk_size] : {std::pair(2, 7), {3, 26}, {2, kRows}}) {
        EXPECT_TRUE(all_near(run(threads, chunk_size), alone, 0))
            << fmt::format("{} in chunks of {}", name_of(encoding), chunk_size);
      }
    }
  }
}

TEST_P(CpuProducts, RoundInputsOfAnyMagnitudeAlike) {
  constexpr int kInputs = 2 * kStrip;
  constexpr int kOutputs = 40;
  for (const Encoding encoding : {Encoding::Int8, Encoding::NF4, Encoding::Q4_1}) {
    for (const float scale : {0.0F, 1e-20F, 1.0F, 1e25F}) {
      OneProduct product(device(), WeightUse::Matrix, encoding, kInputs, kOutputs);
      // One strip has the largest inputs that there can be, and so the largest sums.
      Values x = product.rig.noise(kInputs);
      std::fill_n(x.begin(), kStrip, -1.0F);
      for (float& value : x) value *= scale;
      Values expected(kOutputs);
      for (int i = 0; i < kInputs * kOutputs; ++i)
        expected[i / kInputs] += product.weights[i] * x[i % kInputs];
      EXPECT_TRUE(all_near(product.rig.run(product.out, x), expected, 3e-4 * scale))
          << name_of(encoding) << " at " << scale;
    }
  }
}

TEST_P(CpuProducts, AnInputThatIsNotFiniteSpoilsItsRowAlone) {
  constexpr int kInputs = 40;
  constexpr int kOutputs = 20;
  for (const bool nan : {false, true}) {
    Rig rig(device(), kInputs);
    Values weights;
    const WeightId matrix =
        rig.packed(WeightUse::Matrix, kOutputs, kInputs, Encoding::Int8, weights);
    const BufferId in = rig.buffer(kInputs, Encoding::F16);
    const BufferId out = rig.buffer(kOutputs);
    // The runtime refuses such inputs, so one is made by overflow. Times zero, it is NaN.
    rig.emit(Map::multiply(rig.input(), rig.input(), in));
    if (nan) rig.emit(Map::multiply(in, 0.0F, in));
    rig.emit(MatMul{in, matrix, out});
    Values x = rig.noise(3 * kInputs);
    x[kInputs + 35] = 1e30F;
    const Values actual = rig.run(out, x);
    for (int i = 0; i < 3 * kOutputs; ++i) EXPECT_EQ(std::isfinite(actual[i]), i / kOutputs != 1);
  }
}

TEST(CpuKernels, RoundToBf16OnlyIfAsked) {
  const std::string features = cpu::describe({}).features;
  EXPECT_TRUE(features.starts_with(cpu::instruction_sets().front() + ",")) << features;
  for (const char* name : {"avx512_bf16", "amx"})
    EXPECT_EQ(std::ranges::count(cpu::instruction_sets(), name), 0);
}

}  // namespace
}  // namespace godwit::test
