#include "backend/cpu/device.hpp"
#include "calibration/allocation.hpp"
#include "calibration/calibrate.hpp"
#include "engine/evaluation.hpp"
#include "engine/listed_passages.hpp"
#include "model/fingerprint.hpp"
#include "model/outliers.hpp"
#include "model/saved_model.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace godwit::test {
namespace {

RUN_ON_EVERY_DEVICE(Calibrating);

// Only ffn.value has whole blocks of 256.
constexpr reference::Sizes kSizes{100, 64, 2, 64, 256, 16, 24, 8, 32};

CalibrationText random_text() {
  return {random_tokens(3 * kWindow, kSizes.vocab, 1), random_tokens(kWindow, kSizes.vocab, 2)};
}

double divergence_of(const Checkpoint& rough, const Checkpoint& exact, std::vector<TokenId> text) {
  const auto runtime = [](const Checkpoint& checkpoint) {
    return Runtime(load_model(checkpoint, cpu::open({}), {}), {1, kWindow});
  };
  Runtime baseline = runtime(exact);
  Runtime model = runtime(rough);
  text.push_back(0);  // So that the logits after the last token count too.
  const Evaluation result = evaluate(model, passages_of({Passage{text}}), {&baseline});
  return result.divergence / static_cast<double>(result.tokens);
}

TEST_P(Calibrating, BeatsNf4AtItsSizeAndReportsWhatTheFileLoses) {
  const TemporaryFolder folder;
  const CalibrationText text = random_text();
  for (const reference::Version version :
       {reference::Version::V4, reference::Version::V6, reference::Version::V7}) {
    SCOPED_TRACE(static_cast<int>(version));
    const Checkpoint model =
        checkpoint_of(with_outliers(reference::random_model(version, kSizes, 1)));
    const Calibrated result = calibrate(model, text, *device(), {.threads = 2});
    save_model(result.checkpoint, folder / "fitted");
    save_model(model, folder / "plain", {.quantisation = {.nf4 = kAllLayers}});
    EXPECT_LE(file_size(folder / "fitted"), file_size(folder / "plain"));

    const Checkpoint fitted = checkpoint_at(folder / "fitted");
    const double divergence = divergence_of(fitted, model, text.held_out);
    EXPECT_NEAR(result.divergence, divergence, 0.02 * divergence);
    EXPECT_LT(divergence, divergence_of(checkpoint_at(folder / "plain"), model, text.held_out));
    EXPECT_EQ(fingerprint_of(fitted).digest(), fingerprint_of(model).digest());
  }
}

TEST(Calibration, RefusesAQuantisedModelAndTooFewBits) {
  const TemporaryFolder folder;
  const Checkpoint model =
      checkpoint_of(reference::random_rwkv7({100, 128, 4, 64, 992, 16, 24, 8, 32}, 1));
  save_model(model, folder / "saved", {.quantisation = {.int8 = 1}});
  const auto calibrating = [](const Checkpoint& checkpoint, double bits) {
    return [=] { calibrate(checkpoint, random_text(), *cpu::open({}), {bits}); };
  };
  EXPECT_TRUE(fails_with(calibrating(checkpoint_at(folder / "saved"), 4.5), ErrorCode::Unsupported,
                         {"quantised already"}));
  EXPECT_TRUE(fails_with(calibrating(model, 3), ErrorCode::InvalidArgument, {"--bits 3."}));
}

TEST(Calibration, SpendsBytesWhereTheyGainTheMost) {
  using enum Encoding;
  const std::vector<std::vector<EncodingChoice>> matrices{
      {{NF4, 45, 1}, {Int6, 65, 0.06}, {Int8, 85, 0.004}},
      {{NF4, 45, 100}, {Int6, 65, 6}, {Int8, 85, 0.4}}};
  EXPECT_EQ(allocate_bits(matrices, 109), (std::vector{NF4, NF4}));
  EXPECT_EQ(allocate_bits(matrices, 130), (std::vector{NF4, Int8}));
  EXPECT_EQ(allocate_bits(matrices, 150), (std::vector{Int6, Int8}));
}

}  // namespace
}  // namespace godwit::test
