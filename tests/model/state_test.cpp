#include <cmath>

#include "model/adapting.hpp"
#include "model/fingerprint.hpp"
#include "model/lora.hpp"
#include "model/saved_model.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"

namespace godwit::test {
namespace {

using reference::Version;

RUN_ON_EVERY_DEVICE(States);

State state_in(const TensorFile& file, const Checkpoint& model) {
  return read_state(file, define_model(model).program, fingerprint_of(model));
}

Checkpoint starting_from(const TensorFile& file, const Checkpoint& model) {
  return with_initial_state(model, define_model(model).program, state_in(file, model));
}

std::vector<NamedTensor> tuned_state(int layers, const Shape& shape = {3, 12, 12}) {
  std::vector<NamedTensor> tensors;
  tensors.reserve(layers);
  for (int layer = 0; layer < layers; ++layer)
    tensors.push_back(ramp("blocks." + std::to_string(layer) + ".att.time_state", shape, 0, 1));
  return tensors;
}

TEST_P(States, TunedOnesMeetTheGoldensInBothLayouts) {
  REQUIRE_FIXTURES();
  for (const std::string name : {"rand-v6", "rand-v7"}) {
    const auto golden =
        Expected::from_golden(fixture_path("goldens/" + name + "-state.safetensors"));
    const Checkpoint model = checkpoint_at(fixture_path("models/" + name + ".pth"));
    for (const auto& [file, precision] : {std::pair{"-state.pth", Precision::Fp32},
                                          {".state", Precision::Fp32},
                                          {".state", Precision::Fp16}}) {
      SCOPED_TRACE(name + file);
      const Checkpoint tuned =
          starting_from(file_at(fixture_path("adapters/" + name + file)), model);
      expect_agreement(load_model(tuned, device(), {precision}), golden, Tolerance::of(precision),
                       {256});
    }
  }
}

TEST_P(States, ASavedOneResumesEveryVersionAlsoFromWithinAModel) {
  const TemporaryFolder folder;
  const std::vector<TokenId> before = random_tokens(9, kOddSizes.vocab, 1);
  const std::vector<TokenId> after = random_tokens(5, kOddSizes.vocab, 2);
  for (const Version version : kEveryVersion) {
    SCOPED_TRACE(static_cast<int>(version));
    const Checkpoint model = random_checkpoint_of(version);
    Runtime runtime(load_model(model, device(), {}), {});
    run_all(runtime, {{sequence_of(0, before)}});
    save_state(folder / "state", runtime.program(), fingerprint_of(model), runtime.read(0));
    const std::vector<float> unbroken = run_all(runtime, {{sequence_of(0, after)}}).front();

    const Checkpoint resumed = starting_from(file_at(folder / "state"), model);
    EXPECT_EQ(logits_of(load_model(resumed, device(), {}), after), unbroken);
    save_model(resumed, folder / "model");
    EXPECT_EQ(logits_of(load_model(checkpoint_at(folder / "model"), device(), {}), after),
              unbroken);
  }
}

TEST_P(States, EverySlotStartsFromTheInitialOneAndNoneHoldsIt) {
  LoadedModel model = load_model(random_checkpoint_of(), device(), {});
  model.initial_state =
      ramp("", {model.definition.program.state_size()}, 0, 1e-3F).view.to_floats();
  Runtime runtime(model, {.slots = 2});
  run_all(runtime, {{sequence_of(1, random_tokens(3, kOddSizes.vocab, 1))}});
  EXPECT_EQ(runtime.read(0), model.initial_state);
  EXPECT_NE(runtime.read(1), model.initial_state);
  runtime.init(1);
  EXPECT_EQ(runtime.read(1), model.initial_state);
  EXPECT_TRUE(fails_with([&] { runtime.copy(0, 2); }, ErrorCode::InvalidArgument, {"slot 2"}));
}

TEST(TunedState, OnlyFp16SafetensorsAreTransposed) {
  const Checkpoint model = random_checkpoint_of();
  std::vector<NamedTensor> tensors = tuned_state(2);
  tensors.push_back(ramp("blocks.1.att.ts_state", {36}, 7));
  for (const auto& [container, dtype, second] : {std::tuple{Container::Pth, DType::F16, 12.0F},
                                                 {Container::Safetensors, DType::F32, 12.0F},
                                                 {Container::Safetensors, DType::F16, 1.0F}}) {
    const auto parts = state_tensors(define_model(model).program,
                                     state_in(file_of(container, tensors, dtype), model));
    const auto part = [&](const char* name) {
      return std::ranges::find(parts, name, &NamedTensor::name)->view.to_floats();
    };
    EXPECT_EQ(part("state.wkv")[1], second);
    EXPECT_EQ(part("state.att_shift").front(), 0);
    EXPECT_EQ(part("state.att_shift").back(), 7);
  }
}

TEST(TunedState, RefusesWhatDoesNotFit) {
  const auto reading = [](const std::vector<NamedTensor>& tensors, Version version = Version::V7) {
    return
        [=] { return state_in(file_of(Container::Pth, tensors), random_checkpoint_of(version)); };
  };
  constexpr ErrorCode kInvalid = ErrorCode::InvalidArgument;
  EXPECT_TRUE(fails_with(reading(tuned_state(1)), kInvalid, {"[1, 3, 12, 12]", "[2, 3, 12, 12]"}));
  EXPECT_TRUE(fails_with(reading(tuned_state(3)), kInvalid, {"[3, 3, 12, 12]", "[2, 3, 12, 12]"}));
  EXPECT_TRUE(fails_with(reading(tuned_state(2, {12, 6, 6})), kInvalid,
                         {"[2, 12, 6, 6]", "[2, 3, 12, 12]"}));
  EXPECT_TRUE(fails_with(reading(tuned_state(2), Version::V4), kInvalid, {"RWKV-4"}));
  EXPECT_TRUE(fails_with(reading({tuned_state(1)[0], tuned_state(3)[2]}), kInvalid, {"blocks.2"}));
  EXPECT_TRUE(fails_with(reading({ramp("other", {1}, 1)}), ErrorCode::BadFormat, {"not a state"}));
  const char* second = "blocks.1.att.time_state";
  EXPECT_TRUE(fails_with(reading({tuned_state(1)[0], ramp(second, {3, 12, 12}, NAN)}),
                         ErrorCode::BadFormat, {second, "NaN"}));
  EXPECT_TRUE(fails_with(reading({tuned_state(1)[0], ramp(second, {3, 144}, 1)}),
                         ErrorCode::BadFormat, {"[3, 144]", "[3, 12, 12]"}));
}

TEST(SavedState, BelongsToItsWeightsInAnyEncoding) {
  const TemporaryFolder folder;
  const Checkpoint model = random_checkpoint_of();
  const Program program = define_model(model).program;
  State state = ramp("", {program.state_size()}, 0, 1).view.to_floats();
  save_state(folder / "state", program, fingerprint_of(model), state);
  save_model(model, folder / "model", {.quantisation = {.nf4 = kAllLayers}});
  EXPECT_EQ(state_in(file_at(folder / "state"), checkpoint_at(folder / "model")), state);

  const auto reading_for = [&](const Checkpoint& other) {
    return [&folder, other] { return state_in(file_at(folder / "state"), other); };
  };
  EXPECT_TRUE(fails_with(reading_for(random_checkpoint_of(Version::V7, kOddSizes, 2)),
                         ErrorCode::InvalidArgument,
                         {"another model", fingerprint_of(model).vectors()}));
  EXPECT_TRUE(fails_with(reading_for(random_checkpoint_of(Version::V7, kSmallSizes)),
                         ErrorCode::InvalidArgument, {"[2, 36]", "[2, 128]"}));
  EXPECT_TRUE(fails_with([&] { return state_in(file_at(folder / "model"), model); },
                         ErrorCode::BadFormat, {"should be a state"}));
  EXPECT_TRUE(fails_with([&] { return checkpoint_at(folder / "state"); }, ErrorCode::BadFormat,
                         {"should be a model"}));
  state[5] = NAN;
  EXPECT_TRUE(fails_with([&] { save_state(folder / "state", program, Fingerprint(), state); },
                         ErrorCode::Numeric, {"NaN"}));
}

TEST(Fingerprint, IsTheSameInEveryContainer) {
  REQUIRE_FIXTURES();
  for (const auto& [original, converted] :
       {std::pair{"models/rand-v7.pth", "models/rand-v7.gguf"},
        {"models/rand-v7.pth", "models/rand-v7-fla/model.safetensors"},
        {"models/rand-v6.pth", "models/rand-v6.gguf"},
        {"models/rand-v6.pth", "models/rand-v6.st"},
        {"models/tiny-v5.2.pth", "models/tiny-v5.2.st"},
        {"models/tiny-v7.pth", "rwkv.cpp/tiny-rwkv-7v0-834K-FP16.bin"}}) {
    EXPECT_EQ(fingerprint_of(checkpoint_at(fixture_path(original)))
                  .difference_from(fingerprint_of(checkpoint_at(fixture_path(converted)))),
              std::nullopt)
        << converted;
  }
}

/// The model as another program would quantise it: without a record of the original's samples.
Checkpoint quantised_elsewhere(const Checkpoint& model, const Quantisation& quantisation) {
  const TemporaryFolder folder;
  save_model(model, folder / "model", {.quantisation = quantisation});
  return {model.name(), checkpoint_at(folder / "model").tensors()};
}

TEST(Fingerprint, SeesAnAdapterThroughTheNoiseOfAnotherProgramsQuantisation) {
  const Checkpoint model = random_checkpoint_of(Version::V7, kSmallSizes);
  std::vector<NamedTensor> factors;
  for (const std::string stem :
       {"blocks.0.att.key", "blocks.0.att.value", "blocks.1.att.key", "blocks.1.att.output"}) {
    factors.push_back(ramp(stem + ".lora_A", {1, 128}, 1));
    factors.push_back(ramp(stem + ".lora_B", {128, 1}, 0.006F));
  }
  const auto adapted = [&](const Checkpoint& base) {
    return apply_lora(base, {file_of(Container::Pth, factors)}, LoraBlend::preset(1));
  };
  const auto are_one = [](const Checkpoint& a, const Checkpoint& b) {
    return !fingerprint_of(a).difference_from(fingerprint_of(b));
  };
  for (const Quantisation& quantisation : {Quantisation{.int8 = kAllLayers}, {.nf4 = kAllLayers}}) {
    const Checkpoint quantised = quantised_elsewhere(model, quantisation);
    EXPECT_TRUE(are_one(model, quantised));
    EXPECT_TRUE(are_one(adapted(model), adapted(quantised)));
    EXPECT_TRUE(are_one(adapted(model), quantised_elsewhere(adapted(model), quantisation)));
    EXPECT_FALSE(are_one(adapted(model), quantised));
    EXPECT_FALSE(are_one(quantised, adapted(quantised)));
  }
}

TEST(Fingerprint, RefusesMalformedSamples) {
  const std::string good = fingerprint_of(random_checkpoint_of()).samples();
  EXPECT_EQ(Fingerprint("", good).samples(), good);
  for (const std::string& bad :
       {good.substr(0, good.size() - 1), good + "0", "x" + good, good + "  "}) {
    EXPECT_TRUE(fails_with([&] { return Fingerprint("", bad, "file"); }, ErrorCode::BadFormat,
                           {"file is damaged"}));
  }
}

}  // namespace
}  // namespace godwit::test
