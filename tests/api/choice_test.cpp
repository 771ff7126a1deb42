#include "api/devices.hpp"
#include "support/errors.hpp"

namespace godwit::test {
namespace {

using Ids = std::vector<std::string>;

Ids selected(const DeviceList& list, std::string_view selector) {
  Ids ids;
  for (const DeviceInfo& device : select_devices(list, selector)) ids.push_back(device.id);
  return ids;
}

TEST(DeviceChoice, RanksByKindAndSize) {
  const DeviceList list{{{.id = "cpu", .kind = DeviceKind::Cpu, .memory = 512},
                         {.id = "cuda:0", .kind = DeviceKind::DiscreteGpu, .memory = 8},
                         {.id = "cuda:1", .kind = DeviceKind::IntegratedGpu, .memory = 128},
                         {.id = "cuda:2", .kind = DeviceKind::DiscreteGpu, .memory = 80}}};
  EXPECT_EQ(selected(list, "auto"), (Ids{"cuda:2", "cuda:0", "cuda:1", "cpu"}));
  EXPECT_EQ(selected(list, "economical"), (Ids{"cuda:1", "cuda:0", "cuda:2", "cpu"}));
  EXPECT_EQ(selected(list, "cuda"), (Ids{"cuda:0", "cuda:1", "cuda:2"}));
  EXPECT_EQ(selected(list, "cuda:1"), Ids{"cuda:1"});
  EXPECT_EQ(selected(list, "cpu"), Ids{"cpu"});
  EXPECT_TRUE(fails_with([&] { return selected(list, "cuda:3"); }, ErrorCode::NotFound,
                         {"cuda:3", "cpu, cuda:0, cuda:1, cuda:2"}));
}

TEST(DeviceChoice, PrefersCudaToWebGpuAndNeverASoftwareGpu) {
  DeviceList list{{{.id = "cpu"},
                   {.id = "cuda:0", .kind = DeviceKind::DiscreteGpu, .memory = 8},
                   {.id = "webgpu:0", .kind = DeviceKind::IntegratedGpu, .memory = 64},
                   {.id = "webgpu:1", .kind = DeviceKind::DiscreteGpu, .memory = 24},
                   {.id = "webgpu:2", .kind = DeviceKind::SoftwareGpu, .memory = 64}}};
  EXPECT_EQ(selected(list, "auto"), (Ids{"cuda:0", "webgpu:1", "webgpu:0", "cpu"}));
  EXPECT_EQ(selected(list, "economical"), (Ids{"webgpu:0", "cuda:0", "webgpu:1", "cpu"}));
  EXPECT_EQ(selected(list, "webgpu:2"), Ids{"webgpu:2"});
}

TEST(DeviceChoice, PrefersVulkanToDirect3d) {
  const DeviceList list{
      {{.id = "webgpu:0", .kind = DeviceKind::DiscreteGpu, .memory = 64, .backend = "Dx12"},
       {.id = "webgpu:1", .kind = DeviceKind::DiscreteGpu, .memory = 8, .backend = "Vulkan"}}};
  EXPECT_EQ(selected(list, "auto"), (Ids{"webgpu:1", "webgpu:0"}));
}

TEST(DeviceChoice, AnAbsentBackEndGivesItsReason) {
  const DeviceList list{{{.id = "cpu"}}, {{"cuda", "there is no driver"}}};
  EXPECT_EQ(selected(list, "auto"), Ids{"cpu"});
  EXPECT_TRUE(fails_with([&] { return selected(list, "cuda:0"); }, ErrorCode::NotFound,
                         {"there is no driver", "--device cpu"}));
}

}  // namespace
}  // namespace godwit::test
