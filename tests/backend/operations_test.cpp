// Each primitive against plain loops in double precision. The coarse operations meet the reference
// in the model tests, both as kernels and composed.

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/core.h>

#include "backend/rig.hpp"
#include "support/devices.hpp"

namespace godwit::test {
namespace {

RUN_ON_EVERY_DEVICE(Operations);
RUN_WITH_BF16(Operations);

/// Rows of `value(row, column)`.
template <class Function>
Values tabulate(int rows, int columns, const Function& value) {
  Values values;
  for (int i = 0; i < rows * columns; ++i)
    values.push_back(static_cast<float>(value(i / columns, i % columns)));
  return values;
}

double activated(Activation activation, double x) {
  switch (activation) {
    case Activation::None: break;
    case Activation::Sigmoid: return 1 / (1 + std::exp(-x));
    case Activation::Tanh: return std::tanh(x);
    case Activation::Silu: return x / (1 + std::exp(-x));
    case Activation::Decay: return std::exp(-std::exp(x));
    case Activation::Relu: return std::max(x, 0.0);
    case Activation::ReluSquared: return x > 0 ? x * x : 0;
    case Activation::Exp: return std::exp(x);
    case Activation::InverseLength: return 1 / std::max(std::sqrt(x), 1e-12);
  }
  return x;
}

TEST_P(Operations, MapTakesBuffersVectorsAndConstants) {
  for (const int width : {1, 7, 8, 37, 1030}) {
    Rig rig(device(), width);
    const Values x = rig.noise(3 * width);
    const Values v = rig.noise(width);
    const BufferId out = rig.buffer(width);
    rig.emit(Map{.a = rig.input(), .b = rig.vector(v), .c = 0.25F, .out = out});
    rig.emit(
        Map{.function = Map::Function::Mix, .a = 2.0F, .b = out, .c = rig.input(), .out = out});
    const Values expected = tabulate(3, width, [&](int row, int i) {
      const double a = x[row * width + i];
      return 2 + (a * v[i] + 0.25 - 2) * a;
    });
    EXPECT_TRUE(all_near(rig.run(out, x), expected, 1e-6)) << width;
  }
}

TEST_P(Operations, ActivationsHoldOverTheirRange) {
  using enum Activation;
  const Values wide = {-1e30F, -200, -88, -20, -3, -0.5F, -1e-4F, 0,
                       1e-4F,  0.3F, 1,   7,   30, 100,   1e15F};
  const std::vector<std::pair<Activation, Values>> cases{
      {Sigmoid, wide},
      {Tanh, wide},
      {Relu, wide},
      {ReluSquared, wide},
      {Decay, wide},
      {Silu, {-1e4F, -20, -3, 0, 0.3F, 7, 1e15F}},
      {Exp, {-1e30F, -100, -9, -0.6F, 0, 0.35F, 2, 40}},
      {InverseLength, {0, 1e-30F, 1e-6F, 2, 1e20F}}};
  for (const auto& [activation, x] : cases) {
    Rig rig(device(), static_cast<int>(x.size()));
    rig.emit(Map{.a = rig.input(), .activation = activation, .out = rig.input()});
    const Values actual = rig.run(rig.input(), x);
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double expected = activated(activation, x[i]);
      EXPECT_NEAR(actual[i], expected, 4e-7 * std::max(1.0, std::abs(expected)))
          << static_cast<int>(activation) << " of " << x[i];
    }
  }
}

TEST_P(Operations, GroupsAreSummedAndNormalisedApart) {
  constexpr int kGroups = 3;
  for (const int group : {2, 12, 64, 1100}) {
    const int width = kGroups * group;
    Rig rig(device(), width);
    const Values x = rig.noise(2 * width);
    const Values weight = rig.noise(width);
    const Values bias = rig.noise(width);
    const BufferId sums = rig.buffer(width);
    const BufferId out = rig.buffer(width);
    rig.emit(GroupSum{rig.input(), group, sums});
    rig.emit(Normalize{rig.input(), {rig.vector(weight), rig.vector(bias), 0.01F}, group, out});
    rig.emit(Map{.a = sums, .b = 0.125F, .c = out, .out = out});
    const Values expected = tabulate(2, width, [&](int row, int i) {
      const auto first = x.begin() + (row * width + i / group * group);
      const double mean = std::accumulate(first, first + group, 0.0) / group;
      const double variance =
          std::inner_product(first, first + group, first, 0.0) / group - mean * mean;
      return mean * group / 8 +
             (x[row * width + i] - mean) / std::sqrt(variance + 0.01) * weight[i] + bias[i];
    });
    EXPECT_TRUE(all_near(rig.run(out, x), expected, 1e-5)) << group;
  }
}

TEST_P(Operations, ShiftCarriesARowFromStepToStep) {
  constexpr int kWidth = 13;
  for (const int chunk_size : {1, 4, 64}) {
    Rig rig(device(), kWidth);
    const Values x = rig.noise(10 * kWidth);
    const BufferId out = rig.buffer(kWidth);
    rig.emit(Shift{rig.input(), rig.state(kWidth), out});
    EXPECT_EQ(rig.run(out, x, chunk_size), tabulate(10, kWidth, [&](int row, int i) {
                return row == 0 ? 0 : x[(row - 1) * kWidth + i];
              }));
  }
}

struct MatMulCase {
  int rows, inputs, outputs;
  WeightUse use;
  Encoding encoding;
  Encoding in = encoding;
  bool sparse_inputs = false;
  bool fine_inputs = false;  ///< Whether they have more digits than fp16 holds.
};

/// tanh(W x) + W x, through both kinds of epilogue.
void check_matmul(const std::shared_ptr<Device>& device, const MatMulCase& c) {
  const bool by_input = c.use == WeightUse::SparseMatrix;
  const bool sparse = by_input || c.sparse_inputs;
  Rig rig(device, c.inputs);
  Values x = rig.noise(c.rows * c.inputs);
  if (c.fine_inputs) std::ranges::transform(x, x.begin(), [](float value) { return value / 3; });
  // The first row is dense, the second all zeros, and the others about one-eighth dense.
  for (int i = c.inputs; sparse && i < c.rows * c.inputs; ++i)
    x[i] = i >= 2 * c.inputs && x[i] > 0.75F ? x[i] : 0;
  const int rows = by_input ? c.inputs : c.outputs;
  Values w = rig.noise(c.inputs * c.outputs);
  const WeightId matrix =
      is_quantised(c.encoding)
          ? rig.quantised(c.use, rows, c.inputs + c.outputs - rows, c.encoding, w, c.sparse_inputs)
          : rig.weight(c.use, rows, w, c.encoding);
  const BufferId in = rig.buffer(c.inputs, c.in);
  const BufferId out = rig.buffer(c.outputs);
  rig.emit(Map{.a = rig.input(), .out = in});
  rig.emit(MatMul{in, matrix, out, Activation::Tanh});
  rig.emit(MatMul{.in = in, .matrix = matrix, .out = out, .accumulate = true});

  const Values expected = tabulate(c.rows, c.outputs, [&](int row, int o) {
    double sum = 0;
    for (int i = 0; i < c.inputs; ++i)
      sum += double{x[row * c.inputs + i]} * w[by_input ? i * c.outputs + o : o * c.inputs + i];
    return std::tanh(sum) + sum;
  });
  // Beside fp16 inputs, a back end may round the dequantised weights to fp16 as well.
  double rounding =
      is_quantised(c.encoding) && c.in == Encoding::F16 ? 0x1p-10 * std::sqrt(c.inputs) : 0;
  const std::string& features = device->info().features;
  if ((features.starts_with("AMX") || features.starts_with("AVX512_BF16")) &&
      c.in == Encoding::F16 && !sparse && c.rows >= 16) {
    rounding = 0x1p-7 * std::sqrt(c.inputs);
  }
  EXPECT_TRUE(all_near(rig.run(out, x), expected, 1e-6 + 2e-7 * c.inputs + rounding))
      << fmt::format("{} × {} × {}, sparse {}, {} with {}", c.rows, c.inputs, c.outputs, sparse,
                     name_of(c.encoding), name_of(c.in));
}

TEST_P(Operations, MatMulsAgreeForEveryTileSizeAndLayout) {
  for (const WeightUse use : {WeightUse::Matrix, WeightUse::SparseMatrix}) {
    for (const Encoding encoding : {Encoding::F16, Encoding::F32}) {
      for (const int rows : {1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 17, 33, 140}) {
        check_matmul(device(), {rows, 1, 1, use, encoding});
        check_matmul(device(), {rows, 45, 83, use, encoding});
        check_matmul(device(), {rows, 288, 150, use, encoding});
      }
      for (const int rows : {1, 3, 20}) check_matmul(device(), {rows, 9000, 70, use, encoding});
      check_matmul(device(), {130, 500, 403, use, encoding});
    }
  }
}

TEST_P(Operations, SmallMatMulsKeepTheirInputsPrecision) {
  using enum Encoding;
  const auto check = [&](int rows, int inputs, int outputs) {
    check_matmul(device(), {rows, inputs, outputs, WeightUse::Matrix, F16, F16, false, true});
  };
  for (const int rows : {1, 3, 8, 9, 17, 33, 140, 256}) {
    check(rows, 45, 83);
    check(rows, 512, 600);
  }
  for (const int rows : {1, 2, 3, 4}) check(rows, 2048, 150);
}

TEST_P(Operations, MatMulsReadEveryQuantisedEncoding) {
  for (auto encoding = Encoding::Int8; encoding <= Encoding::Q6_K;
       encoding = static_cast<Encoding>(static_cast<int>(encoding) + 1)) {
    for (const WeightUse use : {WeightUse::Matrix, WeightUse::SparseMatrix}) {
      if (use == WeightUse::SparseMatrix && encoding > Encoding::SF4) continue;
      for (const int rows : {1, 2, 4, 7, 12, 20, 131}) {
        check_matmul(device(), {rows, 45, 83, use, encoding, Encoding::F16});
        check_matmul(device(), {rows, rows > 100 ? 256 : 1280, 70, use, encoding, Encoding::F16});
      }
      for (const int rows : {1, 11})
        check_matmul(device(), {rows, 512, 150, use, encoding, Encoding::F32});
    }
  }
}

TEST_P(Operations, MatMulsSkipZerosInMatricesQuantisedByOutput) {
  for (auto encoding = Encoding::Int8; encoding <= Encoding::Q6_K;
       encoding = static_cast<Encoding>(static_cast<int>(encoding) + 1)) {
    const auto check = [&](int rows, int inputs, int outputs, Encoding in) {
      check_matmul(device(), {rows, inputs, outputs, WeightUse::Matrix, encoding, in, true});
    };
    for (const int rows : {1, 3, 40}) {
      check(rows, 45, 83, Encoding::F16);
      check(rows, 1792, 530, Encoding::F16);
    }
    check(5, 512, 150, Encoding::F32);
  }
}

TEST_P(Operations, AGroupMixesEncodings) {
  using enum Encoding;
  constexpr int kInputs = 256;
  constexpr int kOutputs = 22;
  Rig rig(device(), kInputs);
  const Values x = rig.noise(kInputs);
  Values expected(kOutputs);
  MatMuls group;
  for (const Encoding encoding : {Q4_K, F32, NF4, Int6, SF4, Q6_K, Int8}) {
    Values w = rig.noise(kOutputs * kInputs);
    const WeightId matrix = is_quantised(encoding)
                                ? rig.quantised(WeightUse::Matrix, kOutputs, kInputs, encoding, w)
                                : rig.weight(WeightUse::Matrix, kOutputs, w);
    group.matmuls.push_back({rig.input(), matrix, rig.buffer(kOutputs)});
    for (int i = 0; i < kOutputs * kInputs; ++i) expected[i / kInputs] += w[i] * x[i % kInputs];
  }
  rig.emit(group);
  const BufferId total = group.matmuls.front().out;
  for (const MatMul& other : std::span(group.matmuls).subspan(1))
    rig.emit(Map::add(other.out, total, total));
  EXPECT_TRUE(all_near(rig.run(total, x), expected, 1e-4));
}

TEST_P(Operations, TheTokenShiftsGainLeavesItsStateAlone) {
  constexpr int kWidth = 72;
  constexpr int kRows = 9;
  const auto run = [&](bool gained, Values& gain) {
    Rig rig(device(), kWidth);
    const Values x = rig.noise(kRows * kWidth);
    gain = rig.noise(kWidth);
    const BufferId out = rig.buffer(kWidth);
    NormShiftMix op{.in = rig.input(),
                    .norm = {rig.vector(rig.noise(kWidth)), rig.vector(rig.noise(kWidth)), 1e-5F},
                    .state = rig.state(kWidth),
                    .mixes = {{rig.vector(rig.noise(kWidth)), out}}};
    if (gained) op.gain = rig.vector(gain);
    rig.emit(op);
    return rig.run(out, x, 4);
  };
  Values gain;
  Values expected = run(false, gain);
  for (int i = 0; i < kRows * kWidth; ++i) expected[i] *= gain[i % kWidth];
  EXPECT_TRUE(all_near(run(true, gain), expected, 1e-6));
}

TEST_P(Operations, EmbedReadsAQuantisedTable) {
  constexpr int kWidth = 512;
  for (const Encoding encoding : {Encoding::Int8, Encoding::Int6, Encoding::NF4, Encoding::Q5_1,
                                  Encoding::Q2_K, Encoding::Q4_K, Encoding::Q6_K}) {
    Rig rig(device(), kWidth);
    Values table;
    rig.emit(Embed{rig.quantised(WeightUse::Table, 3, kWidth, encoding, table), rig.input()});
    Runtime runtime(rig.finish(rig.input()), {});

    EXPECT_TRUE(all_near(run_all(runtime, {{{0, {0, 1, 2}, Outputs::Full}}}).front(), table, 1e-6));
  }
}

TEST_P(Operations, AGroupHoldsAnyNumberOfMatMuls) {
  constexpr int kWidth = 40;
  Rig rig(device(), kWidth);
  const Values x = rig.noise(kWidth);
  Values expected(kWidth);
  MatMuls group;
  for (int n = 0; n < 19; ++n) {
    const Values w = rig.noise(kWidth * kWidth);
    group.matmuls.push_back(
        {rig.input(), rig.weight(WeightUse::Matrix, kWidth, w), rig.buffer(kWidth)});
    for (int i = 0; i < kWidth * kWidth; ++i) expected[i / kWidth] += w[i] * x[i % kWidth];
  }
  rig.emit(group);
  const BufferId total = group.matmuls.front().out;
  for (int n = 1; n < 19; ++n) rig.emit(Map{.a = group.matmuls[n].out, .c = total, .out = total});
  EXPECT_TRUE(all_near(rig.run(total, x), expected, 1e-4));
}

TEST_P(Operations, ScanFollowsItsRecurrence) {
  constexpr int kRows = 9;
  for (const int size : {3, 8, 44, 64}) {
    const int width = 2 * size;
    Rig rig(device(), width);
    const Values x = rig.noise(kRows * width);
    // Receptance, decay, key, value, removal and rate are each the input times a vector.
    std::vector<Values> scales;
    std::vector<BufferId> ins;
    for (int n = 0; n < 6; ++n) {
      scales.push_back(rig.noise(width));
      ins.push_back(rig.buffer(width));
      rig.emit(Map{.a = rig.input(), .b = rig.vector(scales[n]), .out = ins[n]});
    }
    const BufferId out = rig.buffer(width);
    rig.emit(Scan7{ins[0], ins[1], ins[2], ins[3], ins[4], ins[5], rig.state(width, size), out});

    std::vector<std::vector<double>> columns(width, std::vector<double>(size));
    const Values expected = tabulate(kRows, width, [&](int row, int channel) {
      const int head = channel / size * size;
      const auto in = [&](int n, int i) { return double{x[row * width + i]} * scales[n][i]; };
      std::vector<double>& s = columns[channel];
      double removed = 0;
      double read = 0;
      for (int i = 0; i < size; ++i) removed += in(4, head + i) * s[i];
      for (int i = 0; i < size; ++i) {
        s[i] = in(1, head + i) * s[i] - in(4, head + i) * in(5, head + i) * removed +
               in(2, head + i) * in(3, channel);
        read += in(0, head + i) * s[i];
      }
      return read;
    });
    EXPECT_TRUE(all_near(rig.run(out, x, 4), expected, 1e-5)) << size;
  }
}

}  // namespace
}  // namespace godwit::test
