#include "api/device_check.hpp"

#include "api/devices.hpp"
#include "backend/cpu/device.hpp"
#include "hub/scoped_environment.hpp"
#include "support/files.hpp"

namespace godwit::test {
namespace {

/// The CPU, posing as a GPU. A faulty one mixes up the vectors of its weights.
class PosingGpu final : public Device {
 public:
  PosingGpu(DeviceInfo info, int& binds) : info_(std::move(info)), binds_(binds) {}

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }
  [[nodiscard]] std::uint64_t available_memory() const override {
    return info_.name == "full" ? 0 : cpu_->available_memory();
  }
  std::shared_ptr<Weight> allocate(const WeightSpec& spec) override { return cpu_->allocate(spec); }
  std::shared_ptr<Executor> bind(const Program& program, Weights weights,
                                 const Capacity& capacity) override {
    ++binds_;
    if (info_.name == "faulty") {
      std::vector<std::size_t> alike;
      for (std::size_t i = 0; i < weights.size(); ++i) {
        const WeightSpec& spec = program.weights[i];
        if (spec.use == WeightUse::Vector && spec.rows * spec.columns == 256) alike.push_back(i);
      }
      std::swap(weights[alike.at(0)], weights[alike.at(1)]);
    }
    return cpu_->bind(program, std::move(weights), capacity);
  }

 private:
  DeviceInfo info_;
  int& binds_;
  std::shared_ptr<Device> cpu_ = cpu::open({});
};

class DeviceCheck : public testing::Test {
 protected:
  DeviceCheck() { variables.set("XDG_DATA_HOME", folder.path().string()); }

  std::shared_ptr<Device> open(const DeviceInfo& info) {
    return std::make_shared<PosingGpu>(info, binds);
  }

  /// The name of the device that `auto` takes, of GPUs with these names and then the CPU.
  std::string choice_among(std::initializer_list<const char*> names) {
    std::vector<DeviceInfo> devices;
    for (const char* name : names) {
      devices.push_back(
          {"webgpu:" + std::to_string(devices.size()), DeviceKind::DiscreteGpu, name});
    }
    devices.push_back({"cpu", DeviceKind::Cpu, "the CPU"});
    const auto notify = [&](const std::string& text) { notices += text; };
    return open_first_sound(
               devices, [&](const DeviceInfo& info) { return open(info); }, notify)
        ->info()
        .name;
  }

  TemporaryFolder folder;
  ScopedEnvironment variables{"XDG_DATA_HOME"};
  std::string notices;
  int binds = 0;
};

TEST_F(DeviceCheck, AutoPassesOverAGpuThatGivesWrongNumbersEveryTime) {
  EXPECT_EQ(choice_among({"faulty", "sound"}), "sound");
  EXPECT_TRUE(notices.starts_with("Passing over webgpu:0: it gives wrong results")) << notices;
  EXPECT_EQ(choice_among({"faulty"}), "the CPU");
}

TEST_F(DeviceCheck, AutoChecksEachCardOnce) {
  EXPECT_EQ(choice_among({"sound"}), "sound");
  EXPECT_GT(std::exchange(binds, 0), 0);
  EXPECT_EQ(choice_among({"sound"}), "sound");
  EXPECT_EQ(binds, 0);
  EXPECT_EQ(choice_among({"another"}), "another");
  EXPECT_GT(binds, 0);
  EXPECT_EQ(notices, "");
}

TEST_F(DeviceCheck, AFullGpuIsNeitherPassedOverNorRecorded) {
  EXPECT_EQ(choice_among({"full"}), "full");
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST_F(DeviceCheck, NeedsNoPlaceForItsRecord) {
  write_file(folder / "file", "");
  variables.set("XDG_DATA_HOME", (folder / "file").string());
  EXPECT_EQ(choice_among({"sound"}), "sound");
}

TEST_F(DeviceCheck, TheWholeCheckTellsTheFaultyFromTheSound) {
  for (const std::string name : {"faulty", "sound"}) {
    int results = 0;
    // As a software GPU it gets only the small steps.
    check_device(open({"webgpu:0", DeviceKind::SoftwareGpu, name}), [&](const CheckResult& result) {
      ++results;
      EXPECT_EQ(result.failure, "");
      EXPECT_EQ(result.passed(), name == "sound") << result.weights << ", " << result.step;
    });
    EXPECT_EQ(results, 35);
  }
}

}  // namespace
}  // namespace godwit::test
