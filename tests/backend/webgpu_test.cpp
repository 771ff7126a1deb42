// What only the WebGPU back end has to cope with.

#include "backend/cpu/device.hpp"
#include "backend/rig.hpp"
#include "backend/webgpu/device.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"

namespace godwit::test {
namespace {

using SmallBindings = OnEveryDevice;
INSTANTIATE_TEST_SUITE_P(On, SmallBindings, testing::Values("webgpu"),
                         [](const auto& instance) { return instance.param; });

std::shared_ptr<Device> with_bindings_of(std::uint64_t bytes) {
  return webgpu::open(0, {.limits = {{.binding_bytes = bytes, .storage_buffers = 16}}});
}

// The table, the large matrices, the states and the step's rows each take several bindings.
TEST_P(SmallBindings, SplitAModelWithoutChangingItsResults) {
  const Checkpoint checkpoint =
      checkpoint_of(reference::random_rwkv7({600, 576, 2, 32, 760, 8, 8, 8, 8}, 1));
  const LoadOptions options{.quantisation = {.int8 = 1}};
  const Expected expected = Expected::from_model(load_model(checkpoint, cpu::open({}), options),
                                                 random_tokens(42, 600, 1));
  expect_agreement(load_model(checkpoint, with_bindings_of(400'000), options), expected,
                   Tolerance::of(Precision::Fp16), {1, 7, 64});
}

TEST_P(SmallBindings, RefuseAStepThatNoneCouldHold) {
  Rig rig(with_bindings_of(400'000), 1000);
  const LoadedModel& model = rig.finish(rig.input());
  EXPECT_TRUE(fails_with([&] { return model.bind({1, 128}); }, ErrorCode::OutOfMemory,
                         {"can reach only 400", "--token-chunk-size"}));
  EXPECT_NE(model.bind({1, 64}), nullptr);
}

}  // namespace
}  // namespace godwit::test
