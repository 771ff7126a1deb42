// What only the WebGPU back end has to cope with.

#include <cmath>
#include <numeric>

#include "backend/cpu/device.hpp"
#include "backend/rig.hpp"
#include "backend/webgpu/device.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"

namespace godwit::test {
namespace {

using WebGpu = OnEveryDevice;
INSTANTIATE_TEST_SUITE_P(On, WebGpu, testing::Values("webgpu"),
                         [](const auto& instance) { return instance.param; });

std::shared_ptr<Device> with_bindings_of(std::uint64_t bytes) {
  return webgpu::open(0, {.limits = {{.binding_bytes = bytes, .storage_buffers = 16}}});
}

// The table, the large matrices, the states and the step's rows each take several bindings.
TEST_P(WebGpu, SmallBindingsSplitAModelWithoutChangingItsResults) {
  const Checkpoint checkpoint =
      checkpoint_of(reference::random_rwkv7({600, 576, 2, 32, 760, 8, 8, 8, 8}, 1));
  const LoadOptions options{.quantisation = {.int8 = 1}};
  const Expected expected = Expected::from_model(load_model(checkpoint, cpu::open({}), options),
                                                 random_tokens(42, 600, 1));
  expect_agreement(load_model(checkpoint, with_bindings_of(400'000), options), expected,
                   Tolerance::of(Precision::Fp16), {1, 7, 64});
}

TEST_P(WebGpu, AStepThatNoBindingHoldsIsRefused) {
  Rig rig(with_bindings_of(400'000), 1000);
  const LoadedModel& model = rig.finish(rig.input());
  EXPECT_TRUE(fails_with([&] { return model.bind({1, 128}); }, ErrorCode::OutOfMemory,
                         {"can reach only 400", "--token-chunk-size"}));
  EXPECT_NE(model.bind({1, 64}), nullptr);
}

TEST_P(WebGpu, AnFp16StateFollowsTheReference) {
  for (const auto version : {reference::Version::V6, reference::Version::V7}) {
    const reference::Tensors tensors =
        reference::random_model(version, {65, 54, 2, 18, 99, 13, 9, 5, 17}, 1);
    expect_agreement(
        load_model(checkpoint_of(tensors), device(), {.state_precision = Precision::Fp16}),
        Expected::from_reference(tensors, random_tokens(50, 65, 3)),
        Tolerance::of(Precision::Fp16));
  }
}

TEST_P(WebGpu, AnFp16StateKeepsDecaysBelowOneUlp) {
  constexpr int kTokens = 400;
  constexpr int kWidth = 32;
  constexpr float kDecay = 0.9999F;
  Rig rig(device(), kWidth);
  const BufferId zeros = rig.buffer(kWidth);
  const BufferId out = rig.buffer(kWidth);
  rig.emit(Scan6{rig.input(), rig.vector(Values(kWidth, kDecay)), zeros, zeros,
                 rig.vector(Values(kWidth)), rig.state(kWidth, kWidth, Encoding::F16), out});
  Runtime runtime(rig.finish(out), {1, 1});
  State before = rig.noise(kWidth * kWidth);
  for (float& value : before) value = 1.5F + value / 4;
  runtime.load(0, before);
  run_all(runtime, {{rig.sequence(0, rig.noise(kTokens * kWidth))}});

  const auto sum = [](const State& state) { return std::reduce(state.begin(), state.end(), 0.0); };
  EXPECT_NEAR(sum(runtime.read(0)) / sum(before), std::pow(kDecay, kTokens), 0.005);
}

}  // namespace
}  // namespace godwit::test
