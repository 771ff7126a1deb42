// Seeded random models against the double-precision reference; these need no fixtures.

#include <algorithm>

#include <fmt/core.h>

#include "backend/cpu/device.hpp"
#include "base/system.hpp"
#include "graph/compose.hpp"
#include "model/random_checkpoint.hpp"
#include "support/devices.hpp"
#include "support/models.hpp"

namespace godwit::test {
namespace {

RUN_ON_EVERY_DEVICE(RandomModels);

Program all_primitives(const Program& program) {
  return compose(program, [](const Operation&) { return false; });
}

using reference::Version;

void check(const std::shared_ptr<Device>& device, Version version, const reference::Sizes& sizes,
           int tokens, const std::vector<int>& chunk_sizes, bool composed = false) {
  SCOPED_TRACE(fmt::format("version {}, width {}, head size {}", static_cast<int>(version),
                           sizes.width, sizes.head_size));
  const reference::Tensors tensors = reference::random_model(version, sizes, sizes.width);
  const Expected expected =
      Expected::from_reference(tensors, random_tokens(tokens, sizes.vocab, 3));
  const Checkpoint checkpoint = checkpoint_of(tensors);
  for (const Precision precision : {Precision::Fp32, Precision::Fp16}) {
    LoadedModel model = load_model(checkpoint, device, {.precision = precision, .threads = 2});
    if (composed) model.definition.program = all_primitives(model.definition.program);
    expect_agreement(model, expected, Tolerance::of(precision), chunk_sizes);
  }
}

TEST_P(RandomModels, LongerThanEveryChunk) {
  check(device(), Version::V7, kSmallSizes, 1100, {1, 7, 256, 1024});
}

TEST_P(RandomModels, SizesThatAreNoMultipleOfAVector) {
  for (const Version version : kVersions) {
    for (const reference::Sizes& sizes :
         std::vector<reference::Sizes>{{37, 21, 2, 7, 45, 3, 5, 1, 9},
                                       {301, 100, 3, 20, 333, 17, 12, 7, 33},
                                       {65, 192, 2, 64, 201, 13, 35, 5, 67},
                                       {50, 72, 1, 72, 90, 72, 8, 8, 8}}) {
      check(device(), version, sizes, 40, {1, 7, 256});
    }
  }
}

// A scan that takes several tokens at once multiplies and divides by their decays.
TEST_P(RandomModels, PromptsHoldAtTheStrongestAndWeakestDecays) {
  for (const auto& [even, odd] : {std::pair(30, 30), {-30, -30}, {30, -30}}) {
    SCOPED_TRACE(fmt::format("decay biases {} and {}", even, odd));
    reference::Tensors tensors = reference::random_rwkv7(kSmallSizes, 1);
    for (auto& [name, tensor] : tensors) {
      for (std::size_t i = 0; name.ends_with("att.w0") && i < tensor.values.size(); ++i)
        tensor.values[i] = i % 2 == 0 ? even : odd;
    }
    std::vector<TokenId> tokens = random_tokens(300, kSmallSizes.vocab, 3);
    std::fill_n(tokens.begin() + 100, 40, 7);  // Equal keys couple a chunk's tokens the most.
    const LoadedModel model = load_model(checkpoint_of(tensors), device(), {});
    expect_agreement(model, Expected::from_reference(tensors, tokens),
                     Tolerance::of(Precision::Fp16), {1, 17, 512});
  }
}

TEST_P(RandomModels, ComposedOfPrimitivesAlone) {
  check(device(), Version::V7, kSmallSizes, 70, {1, 7, 256}, true);
}

TEST_P(RandomModels, AtReleasedWidths) {
  check(device(), Version::V7, {1000, 768, 2, 64, 3072, 64, 64, 32, 128}, 40, {3, 64});
  if (on_cpu()) return;  // The CPU's kernels do not vary with the width.
  check(device(), Version::V4, {1000, 768, 2, 64, 3072}, 40, {3, 64});
  check(device(), Version::V6, {1000, 768, 2, 64, 2688, 64, 32}, 40, {3, 64});
}

// The reference takes minutes at these widths, so the CPU back end stands in for it.
TEST_P(RandomModels, AgreeWithTheCpuAtTheLargestWidths) {
  if (device()->info().kind != DeviceKind::DiscreteGpu || GetParam().ends_with("_basic"))
    GTEST_SKIP() << "for the tuned GPU kernels alone";
  for (const std::string_view name : {"2.9b", "7.2b"}) {
    ModelShape shape = *std::ranges::find(released_shapes(), name, &ModelShape::name);
    shape.info.layers = 2;
    shape.info.vocabulary = 1000;
    const Checkpoint checkpoint = random_checkpoint(shape, usable_cpu_count());
    for (const Quantisation& quantisation : {Quantisation{}, Quantisation{.int8 = 2, .nf4 = 1}}) {
      const LoadOptions options{.threads = usable_cpu_count(), .quantisation = quantisation};
      const Expected expected = Expected::from_model(load_model(checkpoint, cpu::open({}), options),
                                                     random_tokens(150, 1000, 1));
      expect_agreement(load_model(checkpoint, device(), options), expected,
                       Tolerance::of(Precision::Fp16), {1, 3, 7, 12, 24, 256});
    }
  }
}

TEST(BenchmarkWeights, HaveTheStatedDensityAndIndependentRows) {
  constexpr int kRows = 256;
  constexpr int kHidden = 3072;
  for (const double density : {0.1, 0.5}) {
    const ModelShape shape{"small", {7, 512, 3, 768, 64, kHidden, {64, 64, 32, 128}}, density};
    LoadedModel model = load_model(random_checkpoint(shape, 2), cpu::open({}), {});

    // The last layer's hidden units take the place of the logits.
    Program& program = model.definition.program = all_primitives(model.definition.program);
    const BufferId hidden = program.buffer({"ffn.k", kHidden, RowSet::Tokens, Encoding::F16});
    program.logits = program.buffer({"probe", kHidden, RowSet::Outputs});
    program.operations.emplace_back(SelectOutputs{hidden, program.logits});
    Runtime runtime(model, {});
    const std::vector<float> units =
        run_all(runtime, {{sequence_of(0, random_tokens(kRows, 512, 1))}}).front();

    double active = 0;
    double with_previous = 0;
    for (std::size_t i = kHidden; i < units.size(); ++i) {
      active += units[i] != 0;
      with_previous += units[i] != 0 && units[i - kHidden] != 0;
    }
    EXPECT_NEAR(active / (kRows - 1) / kHidden, density, 0.005);
    EXPECT_NEAR(with_previous / active, density, 0.03);
  }
}

}  // namespace
}  // namespace godwit::test
