// What the CPU's matmuls guarantee beyond operations_test.cpp.

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "backend/cpu/device.hpp"
#include "backend/rig.hpp"
#include "support/devices.hpp"

namespace godwit::test {
namespace {

class CpuMatMuls : public OnEveryDevice {};
INSTANTIATE_TEST_SUITE_P(On, CpuMatMuls, testing::Values(CPU_INSTRUCTION_SETS),
                         [](const auto& instance) { return instance.param; });

/// A matmul whose input may be rounded. Its weights depend on the arguments alone.
struct OneMatMul {
  OneMatMul(const std::shared_ptr<Device>& device, WeightUse use, Encoding encoding, int inputs,
            int outputs, bool sparse_inputs = false)
      : rig(device, inputs), out(rig.buffer(outputs)) {
    const int rows = use == WeightUse::SparseMatrix ? inputs : outputs;
    weights = rig.noise(inputs * outputs);
    const WeightId matrix =
        is_quantised(encoding)
            ? rig.quantised(use, rows, inputs + outputs - rows, encoding, weights, sparse_inputs)
            : rig.weight(use, rows, weights, encoding);
    const BufferId in = rig.buffer(inputs, Encoding::F16);
    rig.emit(Map{.a = rig.input(), .out = in});
    rig.emit(MatMul{in, matrix, out});
  }

  Rig rig;
  BufferId out;
  Values weights;
};

TEST_P(CpuMatMuls, AreBitIdenticalForAnyRowsAndThreads) {
  using enum Encoding;
  constexpr int kInputs = 1792;  // The sparse matmul cuts these in two.
  constexpr int kRows = 139;
  Values x = Rig(device(), 1).noise(kRows * kInputs);
  for (float& value : x) value = std::max(value - 0.3F, 0.0F);
  for (const auto& kind : {std::pair(WeightUse::Matrix, false),
                           {WeightUse::Matrix, true},
                           {WeightUse::SparseMatrix, false}}) {
    const WeightUse use = kind.first;
    for (const Encoding encoding : {F16, Int8, Int6, NF4, Q4_K, Q5_K, Q6_K}) {
      if (use == WeightUse::SparseMatrix ? encoding > SF4 : kind.second && encoding == F16)
        continue;
      const auto run = [&](int threads, int chunk_size) {
        OneMatMul matmul(cpu::open({threads, GetParam()}), use, encoding, kInputs, 270,
                         kind.second);
        return matmul.rig.run(matmul.out, x, chunk_size);
      };
      const Values alone = run(1, 1);
      for (const auto& [threads, chunk_size] : {std::pair(2, 7), {3, 26}, {2, kRows}}) {
        EXPECT_TRUE(all_near(run(threads, chunk_size), alone, 0))
            << fmt::format("{} in chunks of {}", name_of(encoding), chunk_size);
      }
    }
  }
}

TEST_P(CpuMatMuls, KeepRelativePrecisionAtAnyInputMagnitude) {
  constexpr int kInputs = 2 * kStrip;
  constexpr int kOutputs = 40;
  for (const Encoding encoding : {Encoding::Int8, Encoding::Int6, Encoding::NF4, Encoding::Q4_1}) {
    for (const float scale : {0.0F, 1e-20F, 1.0F, 1e25F}) {
      OneMatMul matmul(device(), WeightUse::Matrix, encoding, kInputs, kOutputs);
      // One strip has inputs of the largest magnitude throughout, which gives the largest sums.
      Values x = matmul.rig.noise(kInputs);
      std::fill_n(x.begin(), kStrip, -1.0F);
      for (float& value : x) value *= scale;
      Values expected(kOutputs);
      for (int i = 0; i < kInputs * kOutputs; ++i)
        expected[i / kInputs] += matmul.weights[i] * x[i % kInputs];
      EXPECT_TRUE(all_near(matmul.rig.run(matmul.out, x), expected, 3e-4 * scale))
          << name_of(encoding) << " at " << scale;
    }
  }
}

TEST_P(CpuMatMuls, AnInputThatIsNotFiniteSpoilsItsRowAlone) {
  constexpr int kInputs = 40;
  constexpr int kOutputs = 20;
  for (const bool nan : {false, true}) {
    Rig rig(device(), kInputs);
    Values weights;
    const WeightId matrix =
        rig.quantised(WeightUse::Matrix, kOutputs, kInputs, Encoding::Int8, weights);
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
