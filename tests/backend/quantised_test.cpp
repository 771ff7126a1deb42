// Quantised matmuls, at the shapes where the CUDA back end switches kernels or tilings.

#include <algorithm>
#include <cmath>
#include <optional>

#include <fmt/core.h>

#include "backend/rig.hpp"
#include "support/devices.hpp"

namespace godwit::test {
namespace {

using QuantisedMatMuls = OnEveryDevice;
INSTANTIATE_TEST_SUITE_P(On, QuantisedMatMuls,
                         testing::Values("cuda", "cuda_120", "cuda_80", "cuda_basic"),
                         [](const auto& instance) { return instance.param; });

using enum Encoding;
using enum WeightUse;

struct Member {
  Encoding encoding;
  int outputs;
  WeightUse use = Matrix;
  bool sparse_inputs = false;

  [[nodiscard]] bool is_sparse() const { return use == SparseMatrix || sparse_inputs; }
};

/// A group of matmuls with the same input, of which one output can be read.
class Group {
 public:
  Group(const std::shared_ptr<Device>& device, int inputs, const std::vector<Member>& members,
        std::size_t shown = 0, Encoding type = F16)
      : rig_(device, inputs),
        inputs_(inputs),
        tolerance_(type == F16 ? 0x1p-10 : 0x1p-17),
        shown_(members[shown]) {
    const BufferId in = rig_.buffer(inputs, type);
    rig_.emit(Map{.a = rig_.input(), .out = in});
    MatMuls group;
    for (const auto& [encoding, outputs, use, sparse_inputs] : members) {
      const int rows = use == Matrix ? outputs : inputs;
      Values values = is_quantised(encoding) ? Values() : rig_.noise(inputs * outputs);
      const WeightId matrix =
          is_quantised(encoding)
              ? rig_.quantised(use, rows, inputs + outputs - rows, encoding, values, sparse_inputs)
              : rig_.weight(use, rows, values, encoding);
      if (group.matmuls.size() == shown) weights_ = std::move(values);
      group.matmuls.push_back({in, matrix, rig_.buffer(outputs)});
    }
    rig_.emit(group);
    runtime_.emplace(rig_.finish(group.matmuls[shown].out), Capacity{1, 512});
  }

  Values noise(int rows) { return rig_.noise(rows * inputs_); }

  Values run(const Values& x) { return run_all(*runtime_, {{rig_.sequence(0, x)}}).front(); }

  /// Rounding the weights to fp16 changes each term by at most 2^-11 of its input, since no weight
  /// is much above 1. So the tolerance scales with the row's Euclidean norm. With fp32 inputs,
  /// only the sums are rounded.
  void check(const Values& x) {
    const Values actual = run(x);
    EXPECT_EQ(run(x), actual) << "a second run differs";
    const int rows = static_cast<int>(x.size()) / inputs_;
    const int outputs = shown_.outputs;
    for (int row = 0; row < rows; ++row) {
      std::vector<double> sums(outputs);
      double squares = 0;
      for (int i = 0; i < inputs_; ++i) {
        const double value = x[row * inputs_ + i];
        squares += value * value;
        const float* weights = &weights_[shown_.use == Matrix ? i : i * outputs];
        const std::ptrdiff_t stride = shown_.use == Matrix ? inputs_ : 1;
        for (int o = 0; value != 0 && o < outputs; ++o) sums[o] += value * weights[o * stride];
      }
      ASSERT_TRUE(all_near(std::span(actual).subspan(std::size_t{1} * row * outputs, outputs),
                           Values(sums.begin(), sums.end()), tolerance_ * std::sqrt(squares)))
          << fmt::format("row {} of {} × {} × {} in {}, sparse {}", row, rows, inputs_, outputs,
                         name_of(shown_.encoding), shown_.is_sparse());
    }
  }

 private:
  Rig rig_;
  int inputs_;
  double tolerance_;
  Member shown_;
  Values weights_;
  std::optional<Runtime> runtime_;
};

void check_member(const std::shared_ptr<Device>& device, int inputs, const Member& member,
                  std::initializer_list<int> row_counts, Encoding type = F16) {
  Group group(device, inputs, {member}, 0, type);
  for (const int rows : row_counts) {
    Values x = group.noise(rows);
    // The second row is dense, and the others about one-eighth dense.
    for (std::size_t i = 0; member.is_sparse() && i < x.size(); ++i)
      x[i] = i / inputs == 1 || x[i] > 0.75F ? x[i] : 0;
    group.check(x);
  }
}

void check_sizes(const std::shared_ptr<Device>& device, int inputs, int outputs,
                 std::initializer_list<int> row_counts) {
  for (const Member& member : {Member{Int8, outputs},
                               {NF4, outputs},
                               {Q6_K, outputs},
                               {Q4_K, outputs, Matrix, true},
                               {Int8, outputs, SparseMatrix},
                               {SF4, outputs, SparseMatrix}})
    check_member(device, inputs, member, row_counts);
}

// Short enough for compute-sanitizer.
TEST_P(QuantisedMatMuls, EveryQuantisedKernelRunsOnce) {
  check_sizes(device(), 1060, 40, {1, 2, 5, 13, 20, 130, 300});
  Group many_steps(device(), 4096, {{NF4, 20}});
  many_steps.check(many_steps.noise(20));
}

TEST_P(QuantisedMatMuls, TakeEveryEncodingInEveryLayout) {
  for (const Encoding encoding :
       {Int8, Int6, NF4, SF4, Q4_0, Q4_1, Q5_0, Q5_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K}) {
    for (const Member& member :
         {Member{encoding, 270}, {encoding, 270, Matrix, true}, {encoding, 270, SparseMatrix}}) {
      if (member.use == SparseMatrix && encoding > SF4) continue;
      check_member(device(), 330, member, {1, 2, 7, 20, 270});
      check_member(device(), 330, member, {2}, F32);
    }
  }
}

TEST_P(QuantisedMatMuls, TakeAnyNumberOfRows) {
  check_sizes(device(), 1100, 300, {1, 2, 3, 8, 13, 17, 40, 70, 128, 200, 300});
}

TEST_P(QuantisedMatMuls, TakeALargeMatrix) { check_sizes(device(), 2600, 14000, {1}); }

TEST_P(QuantisedMatMuls, TakeManyOutputsOfFewInputs) {
  check_sizes(device(), 90, 5000, {1, 5, 13, 40});
  check_sizes(device(), 200, 40000, {1, 13});
}

TEST_P(QuantisedMatMuls, TakeLongRows) {
  check_sizes(device(), 9000, 140, {1, 5, 13, 40, 130});
  check_sizes(device(), 20000, 21, {1, 5, 20});
  check_sizes(device(), 70000, 9, {1, 13});
}

TEST_P(QuantisedMatMuls, MixEncodingsInAGroupOfAnySize) {
  const std::vector<Member> members{
      {NF4, 300}, {F16, 70},  {Int8, 33},  {Q4_K, 150}, {F16, 400},
      {SF4, 290}, {Q4_0, 17}, {Int8, 200}, {Q6_K, 20},  {NF4, 64, SparseMatrix},
      {F16, 1},   {Q5_1, 40}};
  for (std::size_t shown = 0; shown < members.size(); ++shown) {
    Group group(device(), 1060, members, shown);
    for (const int rows : {1, 6, 20, 140}) group.check(group.noise(rows));
  }
}

TEST_P(QuantisedMatMuls, KeepTheirPrecisionOverTheRangeOfFp16) {
  for (const Encoding encoding : {Int8, NF4}) {
    Group group(device(), 2100, {{encoding, 50}});
    for (const float scale : {0.0F, 0x1p-12F, 1.0F, 65504.0F}) {
      Values x = group.noise(1);
      for (float& value : x) value = to_float(to_half(value * scale));
      group.check(x);
      x[77] = -65504;
      group.check(x);
    }
  }
}

TEST_P(QuantisedMatMuls, PropagateAnInputThatOverflowed) {
  for (const Member& member : {Member{Int8, 50}, {NF4, 50}, {NF4, 50, SparseMatrix}}) {
    Group group(device(), 2100, {member});
    Values x = group.noise(1);
    x[299] = 70000;
    EXPECT_TRUE(std::ranges::none_of(group.run(x), [](float sum) { return std::isfinite(sum); }))
        << name_of(member.encoding);
  }
}

TEST_P(QuantisedMatMuls, AMatrixOfOver64MibIsDequantisedInSlices) {
  for (const WeightUse use : {Matrix, SparseMatrix}) {
    Group group(device(), 2048, {{NF4, 8300, use}}, 0, F32);
    group.check(group.noise(1));
  }
}

}  // namespace
}  // namespace godwit::test
