// Seeded random models against the double-precision reference; these need no fixtures.

#include <algorithm>

#include <fmt/core.h>

#include "backend/cpu/device.hpp"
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

void check(const std::shared_ptr<Device>& device, const reference::Sizes& sizes, int tokens,
           const std::vector<int>& chunk_sizes, bool composed = false) {
  SCOPED_TRACE(fmt::format("width {}, head size {}", sizes.width, sizes.head_size));
  const reference::Tensors tensors = reference::random_rwkv7(sizes, sizes.width);
  const Expected expected =
      Expected::from_reference(tensors, random_tokens(tokens, sizes.vocab, 3));
  const Checkpoint checkpoint = checkpoint_of(tensors);
  for (const Precision precision : {Precision::Fp32, Precision::Fp16}) {
    Model model = load_model(checkpoint, device, {.precision = precision, .threads = 2});
    if (composed) model.definition.program = all_primitives(model.definition.program);
    expect_agreement(model, expected, Tolerance::of(precision), chunk_sizes);
  }
}

TEST_P(RandomModels, LongerThanEveryChunk) {
  check(device(), kSmallSizes, 1100, {1, 7, 256, 1024});
}

TEST_P(RandomModels, SizesThatAreNoMultipleOfAVector) {
  for (const reference::Sizes& sizes :
       std::vector<reference::Sizes>{{37, 21, 2, 7, 45, 3, 5, 1, 9},
                                     {301, 100, 3, 20, 333, 17, 12, 7, 33},
                                     {65, 192, 2, 64, 201, 13, 35, 5, 67},
                                     {50, 72, 1, 72, 90, 72, 8, 8, 8}}) {
    check(device(), sizes, 70, {1, 7, 256, 1024});
  }
}

TEST_P(RandomModels, ComposedOfPrimitivesAlone) {
  check(device(), kSmallSizes, 70, {1, 7, 256}, true);
}

TEST_P(RandomModels, AtReleasedWidths) {
  check(device(), {1000, 768, 2, 64, 3072, 64, 64, 32, 128}, 40, {3, 64});
  if (on_cpu()) return;  // The CPU's kernels do not vary with the width, and these take long.
  check(device(), {1000, 2560, 2, 64, 10240, 96, 96, 64, 320}, 40, {1, 3, 12, 24, 64});
  check(device(), {1000, 4096, 2, 64, 16384, 128, 128, 96, 480}, 20, {1, 7, 64});
}

TEST(BenchmarkWeights, HaveTheStatedDensityAndIndependentRows) {
  constexpr int kRows = 256;
  constexpr int kHidden = 3072;
  for (const double density : {0.1, 0.5}) {
    const ModelShape shape{"small", {7, 512, 3, 768, 64, kHidden, {64, 64, 32, 128}}, density};
    Model model = load_model(random_checkpoint(shape, 2), cpu::open({}), {});

    // The last layer's hidden units take the place of the logits.
    Program& program = model.definition.program = all_primitives(model.definition.program);
    const BufferId hidden = program.buffer({"ffn.hidden", kHidden, RowSet::Tokens, Encoding::F16});
    program.logits = program.buffer({"probe", kHidden, RowSet::Outputs});
    program.operations.emplace_back(SelectOutputs{hidden, program.logits});
    SimpleRuntime runtime(model, {});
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
