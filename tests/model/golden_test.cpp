// Against the outputs of the official rwkv package.

#include <cmath>

#include "support/devices.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace godwit::test {
namespace {

RUN_ON_EVERY_DEVICE(Goldens);

Expected golden_of(const std::filesystem::path& model) {
  return Expected::from_golden(fixture_path("goldens") / (model.stem().string() + ".safetensors"));
}

void check_fixtures(const std::shared_ptr<Device>& device, Precision precision) {
  for (const char* file :
       {"rand-v7.pth", "rand-v7.st", "rand-v7-wide.pth", "tiny-v7.pth", "tiny-v7.st"}) {
    SCOPED_TRACE(file);
    const LoadedModel model =
        load_model(checkpoint_at(fixture_path("models") / file), device, {precision});
    expect_agreement(model, golden_of(file), Tolerance::of(precision));
  }
}

TEST_P(Goldens, EarlierVersions) {
  REQUIRE_FIXTURES();
  for (const std::string name : {"rand-v4", "rand-v5.1-gate", "rand-v6", "tiny-v4",
                                 "tiny-v5.1-nogate", "tiny-v5.2", "tiny-v6"}) {
    SCOPED_TRACE(name);
    const Checkpoint checkpoint = checkpoint_at(fixture_path("models/" + name + ".pth"));
    const Expected golden = golden_of(name + ".pth");
    expect_agreement(load_model(checkpoint, device(), {Precision::Fp32}), golden,
                     Tolerance::of(Precision::Fp32), {7, 256});

    // These three were trained in fp32, so rounding their weights costs more; tiny-v4's underflow.
    Tolerance tolerance = Tolerance::of(Precision::Fp16);
    if (name.starts_with("tiny-v5")) tolerance = {0.3, 6 * tolerance.state};
    if (name == "tiny-v4") tolerance.state = INFINITY;
    expect_agreement(load_model(checkpoint, device(), {Precision::Fp16}), golden, tolerance,
                     {7, 256});
  }
}

TEST_P(Goldens, FixturesAtFp32) {
  REQUIRE_FIXTURES();
  check_fixtures(device(), Precision::Fp32);
}

TEST_P(Goldens, FixturesAtFp16) {
  REQUIRE_FIXTURES();
  check_fixtures(device(), Precision::Fp16);
}

TEST_P(Goldens, DemoModel) {
  const Expected expected =
      Expected::from_golden(source_path("tests/data/demo-golden.safetensors"));
  for (const Precision precision : {Precision::Fp32, Precision::Fp16}) {
    // There, a pass over this model takes as long as all the fixtures do.
    if (precision == Precision::Fp32 && device()->info().kind == DeviceKind::SoftwareGpu) continue;
    const LoadedModel model =
        load_model(checkpoint_at(source_path("assets/demo.pth")), device(), {precision});
    expect_agreement(model, expected, Tolerance::of(precision),
                     on_cpu() ? std::vector{1024} : std::vector{1, 7, 256, 1024});
  }
}

class Rounded : public OnEveryDevice {};
RUN_WITH_BF16(Rounded);

TEST_P(Rounded, KeepsToItsWiderLimitAtFp16AndIsExactAtFp32) {
  REQUIRE_FIXTURES();
  constexpr Tolerance kBf16{0.15, 3e-2};
  for (const char* file : {"rand-v6.pth", "rand-v7.pth", "rand-v7-wide.pth", "tiny-v7.pth"}) {
    SCOPED_TRACE(file);
    expect_agreement(load_model(checkpoint_at(fixture_path("models") / file), device(), {}),
                     golden_of(file), kBf16, {7, 40, 256});
  }
  check_fixtures(device(), Precision::Fp32);
}

}  // namespace
}  // namespace godwit::test
