#include "model/lora.hpp"

#include <cmath>

#include "model/adapting.hpp"
#include "model/saved_model.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"

namespace godwit::test {
namespace {

using reference::Version;

RUN_ON_EVERY_DEVICE(Loras);

constexpr const char* kKey = "blocks.1.ffn.key.weight";  // [70, 36]
constexpr const char* kNorm = "blocks.0.ln1.weight";

/// A pair of rank 2 whose product is 1 everywhere.
std::vector<NamedTensor> ones_for(int layer) {
  const std::string stem = "blocks." + std::to_string(layer) + ".ffn.key";
  return {ramp(stem + ".lora_A", {2, 36}, 1), ramp(stem + ".lora_B", {70, 2}, 0.5F)};
}

testing::AssertionResult became(const Checkpoint& before, const Checkpoint& after, const char* name,
                                float kept, float added) {
  std::vector<float> expected = values_of(before, name);
  for (float& value : expected) value = kept * value + added;
  return all_near(values_of(after, name), expected, 1e-6) << " in " << name;
}

TEST_P(Loras, MeetTheGoldensInBothLayouts) {
  REQUIRE_FIXTURES();
  for (const std::string name : {"rand-v6", "rand-v7"}) {
    const auto golden =
        Expected::from_golden(fixture_path("goldens/" + name + "-lora.safetensors"));
    for (const auto& [model, lora, precision] : {std::tuple{".pth", ".lora", Precision::Fp32},
                                                 {".st", "-lora.pth", Precision::Fp32},
                                                 {".st", ".lora", Precision::Fp16}}) {
      SCOPED_TRACE(name + lora);
      const Checkpoint merged =
          apply_lora(checkpoint_at(fixture_path("models/" + name + model)),
                     {file_at(fixture_path("adapters/" + name + lora))}, LoraBlend::preset(16), 2);
      expect_agreement(load_model(merged, device(), {precision}), golden, Tolerance::of(precision),
                       {256});
    }
  }
}

TEST(Lora, AddsTheProductOfItsFactorsOnAnyNumberOfThreads) {
  const Checkpoint model = random_checkpoint_of();
  const NamedTensor down = ramp("blocks.1.ffn.key.lora_A", {3, 36}, -1, 0.02F);
  const NamedTensor up = ramp("blocks.1.ffn.key.lora_B", {70, 3}, 1, -0.01F);
  const std::vector<float> a = down.view.to_floats();
  const std::vector<float> b = up.view.to_floats();
  std::vector<float> expected = values_of(model, kKey);
  for (std::size_t n = 0; n < expected.size(); ++n) {
    for (std::size_t r = 0; r < 3; ++r) expected[n] += 2 * b[n / 36 * 3 + r] * a[r * 36 + n % 36];
  }
  const LoraBlend blend = LoraBlend::preset(6);
  LoraReport report;
  const Checkpoint merged =
      apply_lora(model, {file_of(Container::Pth, {down, up})}, blend, 1, &report);
  EXPECT_TRUE(all_near(values_of(merged, kKey), expected, 1e-5));
  EXPECT_EQ(report.factors, std::set{2.0F});

  const TensorFile web = file_of(
      Container::Safetensors,
      {{"blocks.1.ffn.key.lora.0", down.view.transposed()}, {"blocks.1.ffn.key.lora.1", up.view}});
  EXPECT_EQ(values_of(apply_lora(model, {web}, blend, 3), kKey), values_of(merged, kKey));
}

TEST(Lora, TheLastMatchingRuleDecidesAndFilesApplyInOrder) {
  const Checkpoint model = random_checkpoint_of();
  std::vector<NamedTensor> tensors = ones_for(0);
  for (const NamedTensor& tensor : ones_for(1)) tensors.push_back(tensor);
  tensors.push_back(ramp(kNorm, {36}, 8));
  const TensorFile file = file_of(Container::Pth, tensors);

  const Checkpoint layered =
      apply_lora(model, {file}, LoraBlend::preset(2).add_layer_matrices(1, 6).add("ln1", 0.25F));
  EXPECT_TRUE(became(model, layered, "blocks.0.ffn.key.weight", 1, 1));
  EXPECT_TRUE(became(model, layered, kKey, 1, 3));
  EXPECT_TRUE(became(model, layered, kNorm, 0.75F, 2));

  const Checkpoint one_layer = apply_lora(model, {file}, LoraBlend().add_layer(1, 2));
  EXPECT_TRUE(became(model, one_layer, kKey, 1, 1));
  EXPECT_TRUE(became(model, one_layer, kNorm, 1, 0));

  const Checkpoint twice = apply_lora(layered, {file}, LoraBlend::preset(2));
  EXPECT_TRUE(became(model, twice, kKey, 1, 4));
  EXPECT_TRUE(became(model, twice, kNorm, 0, 8));
}

TEST(Lora, TrainersReplaceWholeMatricesAndWebRwkvAddsThem) {
  const Checkpoint model = random_checkpoint_of();
  const auto merged = [&](Container container, DType dtype, const Shape& factor) {
    return apply_lora(
        model,
        {file_of(container,
                 {ramp(kKey, {70, 36}, 1), ramp("head.weight", {50, 36}, 1),
                  ramp("blocks.0.att.w1", factor, 1), ramp("blocks.0.att.r_k", {3, 12}, 1)},
                 dtype)},
        LoraBlend::preset(3));
  };
  const Checkpoint trainer = merged(Container::Safetensors, DType::F32, {36, 5});
  for (const char* name : {kKey, "head.weight", "blocks.0.att.w1", "blocks.0.att.r_k"})
    EXPECT_TRUE(became(model, trainer, name, 0, 1));
  const Checkpoint web = merged(Container::Safetensors, DType::F16, {5, 36});
  EXPECT_TRUE(became(model, web, kKey, 1, 3));
  EXPECT_TRUE(became(model, web, "head.weight", 1, 0));
  EXPECT_TRUE(became(model, web, "blocks.0.att.w1", 1, 1));
  EXPECT_TRUE(became(model, web, "blocks.0.att.r_k", 1, 1));
}

TEST(Lora, FitsRwkv5WithADecayForEachHeadOrEachChannel) {
  const char* decay = "blocks.0.att.time_decay";
  for (const auto& [version, shape] :
       {std::pair{Version::V5Gate, Shape{3, 12}}, {Version::V52, Shape{3}}}) {
    const Checkpoint merged = apply_lora(
        random_checkpoint_of(version), {file_of(Container::Safetensors, {ramp(decay, shape, -2)})},
        LoraBlend::preset(1));
    EXPECT_EQ(values_of(merged, decay), std::vector(36, -2.0F));
    EXPECT_EQ(define_model(merged).info.head_size, 12);
  }
}

TEST(Lora, WidensAQuantisedMatrixAndLeavesTheOthersPacked) {
  const TemporaryFolder folder;
  save_model(random_checkpoint_of(), folder / "model", {.quantisation = {.nf4 = kAllLayers}});
  const Checkpoint model = checkpoint_at(folder / "model");
  LoraReport report;
  const Checkpoint merged =
      apply_lora(model, {file_of(Container::Pth, ones_for(1))}, LoraBlend::preset(2), 1, &report);
  EXPECT_TRUE(became(model, merged, kKey, 1, 1));
  EXPECT_EQ(report.dequantised, 1);
  const Program program = define_model(merged).program;
  const auto encoding = [&](const char* name) {
    return std::ranges::find(program.weights, name, &WeightSpec::name)->encoding;
  };
  EXPECT_EQ(encoding(kKey), Encoding::F16);
  EXPECT_EQ(encoding("blocks.0.ffn.key.weight"), Encoding::NF4);
}

TEST(Lora, RefusesWhatDoesNotFit) {
  const Checkpoint model = random_checkpoint_of();
  const auto merging = [&](const std::vector<NamedTensor>& tensors,
                           const LoraBlend& blend = LoraBlend::preset(1)) {
    return
        [=, file = file_of(Container::Pth, tensors)] { return apply_lora(model, {file}, blend); };
  };
  const NamedTensor down = ones_for(1)[0];
  const NamedTensor up = ones_for(1)[1];
  constexpr ErrorCode kInvalid = ErrorCode::InvalidArgument;
  EXPECT_TRUE(fails_with(merging({ramp(down.name, {2, 40}, 1), up}), kInvalid,
                         {kKey, "[70, 40]", "[70, 36]"}));
  EXPECT_TRUE(fails_with(merging({ramp(kNorm, {40}, 1)}), kInvalid, {kNorm, "[40]", "[36]"}));
  EXPECT_TRUE(fails_with(merging({down, up, ones_for(2)[0], ones_for(2)[1]}), kInvalid,
                         {"blocks.2.ffn.key", "2 layers"}));
  EXPECT_TRUE(fails_with(merging({ramp(down.name, {3, 36}, 1), up}), ErrorCode::BadFormat,
                         {"[3, 36]", "[70, 2]"}));
  EXPECT_TRUE(fails_with(merging({down}), ErrorCode::BadFormat, {"lacks", up.name}));
  EXPECT_TRUE(fails_with(merging({down, ramp(up.name, {70, 2}, NAN)}), ErrorCode::BadFormat,
                         {up.name, "NaN"}));
  EXPECT_TRUE(
      fails_with(merging({ramp("other", {1}, 1)}), kInvalid, {"matches no tensor", "other"}));
  EXPECT_TRUE(fails_with(merging({}), kInvalid, {"matches no tensor"}));
  EXPECT_TRUE(fails_with(merging({ramp("blocks.0.att.time_state", {3, 12, 12}, 1)}), kInvalid,
                         {"--state"}));
  EXPECT_TRUE(fails_with(merging({down, up}, LoraBlend().add_layer(0, 1)), kInvalid,
                         {"matches no tensor"}));
  EXPECT_TRUE(
      fails_with(merging({down, up}, LoraBlend().add("(", 1)), kInvalid, {"regular expression"}));
  EXPECT_TRUE(fails_with(merging({down, up}, LoraBlend::preset(NAN)), kInvalid, {"finite"}));

  std::vector<NamedTensor> whole;
  for (const auto& [name, tensor] : model.tensors()) whole.push_back({name, tensor.open()});
  EXPECT_TRUE(fails_with(merging(whole), kInvalid, {"a whole model"}));
}

}  // namespace
}  // namespace godwit::test
