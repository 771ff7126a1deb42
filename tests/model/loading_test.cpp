#include <algorithm>
#include <cmath>

#include "backend/cpu/device.hpp"
#include "model/fit.hpp"
#include "model/random_checkpoint.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace godwit::test {
namespace {

/// The CPU, reporting a chosen amount of free memory.
class Cramped final : public Device {
 public:
  explicit Cramped(std::uint64_t available, DeviceKind kind = DeviceKind::Cpu)
      : info_{"cramped", kind}, available_(available) {}

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }
  [[nodiscard]] std::uint64_t available_memory() const override { return available_; }
  std::shared_ptr<Weight> allocate(const WeightSpec& spec) override {
    ADD_FAILURE() << "allocated " << spec.name;
    return cpu_->allocate(spec);
  }
  std::shared_ptr<Executor> bind(const Program& program, Weights weights,
                                 const Capacity& capacity) override {
    return cpu_->bind(program, std::move(weights), capacity);
  }

 private:
  DeviceInfo info_;
  std::uint64_t available_;
  std::shared_ptr<Device> cpu_ = cpu::open({});
};

class Loading : public testing::Test {
 protected:
  [[nodiscard]] auto loading(Precision precision = Precision::Fp16) const {
    return [this, precision] {
      return load_model(checkpoint_of(tensors), cpu::open({}), {precision});
    };
  }

  reference::Tensors tensors = reference::random_rwkv7(kSmallSizes, 1);
};

TEST_F(Loading, AnFp16StateHalvesTheMatricesOfASlot) {
  const auto slots = [&](Precision precision) {
    const Definition model = define_model(checkpoint_of(tensors), {.state_precision = precision});
    return memory_need(model.program, {.slots = 3}, Cramped(0)).slots;
  };
  constexpr int kChannels = 3 * kSmallSizes.layers * kSmallSizes.width;
  EXPECT_EQ(slots(Precision::Fp32), kChannels * (2 * 4 + kSmallSizes.head_size * 4));
  EXPECT_EQ(slots(Precision::Fp16), kChannels * (2 * 4 + kSmallSizes.head_size * 2));
}

TEST_F(Loading, AnFp16StateIsRefusedWhereItWouldChangeNothing) {
  const auto gpu = std::make_shared<Cramped>(1 << 30, DeviceKind::DiscreteGpu);
  const auto refused = [&](std::shared_ptr<Device> device, LoadOptions options, const char* why) {
    options.state_precision = Precision::Fp16;
    return fails_with([&] { return load_model(checkpoint_of(tensors), device, options); },
                      ErrorCode::Unsupported, {"--state-precision", why});
  };
  EXPECT_TRUE(refused(cpu::open({}), {}, "on a GPU"));
  EXPECT_TRUE(refused(gpu, {.host = cpu::open({}), .device_layers = 1}, "every layer"));
  tensors = reference::random_model(reference::Version::V4, kSmallSizes, 1);
  EXPECT_TRUE(refused(gpu, {}, "RWKV-4"));
}

TEST_F(Loading, SizesComeFromTheTensors) {
  const ModelInfo info = loading()().definition.info;
  EXPECT_EQ((std::vector{info.version, info.vocabulary, info.width, info.layers, info.head_size,
                         info.hidden, info.ranks.decay, info.ranks.rate, info.ranks.value,
                         info.ranks.gate}),
            (std::vector{7, 100, 128, 2, 64, 192, 16, 24, 8, 32}));
}

TEST_F(Loading, EveryTensorIsNeededInItsShape) {
  for (const auto& [name, tensor] : reference::Tensors(tensors)) {
    tensors.erase(name);
    EXPECT_THROW(loading()(), Error) << name;
    tensors[name] = {{3, 5}, std::vector<double>(15)};
    EXPECT_THROW(loading()(), Error) << name;
    tensors[name] = tensor;
  }
  tensors["blocks.1.ffn.value.weight"].shape = {192, 128};
  EXPECT_TRUE(fails_with(loading(), ErrorCode::BadFormat,
                         {"blocks.1.ffn.value.weight", "[192, 128]", "[128, 192]"}));
  tensors.erase("blocks.1.att.k_k");
  EXPECT_TRUE(fails_with(loading(), ErrorCode::BadFormat, {"lacks the tensor blocks.1.att.k_k"}));
}

TEST_F(Loading, HeadsAreNotGuessedFromAReshapedTensor) {
  for (const Shape& shape : {Shape{128}, Shape{128, 1}, Shape{1, 1, 128}, Shape{1, 1, 2, 64}}) {
    tensors["blocks.0.att.r_k"].shape = shape;
    EXPECT_TRUE(fails_with(loading(), ErrorCode::BadFormat, {"r_k", "into heads"}));
  }
}

TEST_F(Loading, AnUnknownTensorIsAnotherArchitecture) {
  tensors["blocks.0.qkv.qq.weight"] = {{1}, {0}};
  EXPECT_TRUE(fails_with(loading(), ErrorCode::Unsupported, {"unknown variant", "qkv.qq.weight"}));
}

TEST_F(Loading, ValuesAreRangeChecked) {
  tensors["head.weight"].values.back() = 70000;
  EXPECT_TRUE(
      fails_with(loading(), ErrorCode::Numeric, {"head.weight", "70000", "--precision fp32"}));
  EXPECT_NO_THROW(loading(Precision::Fp32)());
  tensors["blocks.1.att.w0"].values[5] = NAN;
  EXPECT_TRUE(
      fails_with(loading(Precision::Fp32), ErrorCode::BadFormat, {"blocks.1.att.w0", "nan"}));
}

TEST_F(Loading, ProgressRisesToTheWhole) {
  std::vector<std::uint64_t> steps;
  std::uint64_t whole = 0;
  const Progress progress = [&](std::uint64_t done, std::uint64_t total) {
    steps.push_back(done);
    whole = total;
  };
  const LoadedModel model =
      load_model(checkpoint_of(tensors), cpu::open({}), {.progress = progress});
  EXPECT_TRUE(std::ranges::is_sorted(steps));
  EXPECT_EQ(steps.back(), whole);
  EXPECT_EQ(whole, model.definition.program.weight_bytes());
}

TEST_F(Loading, SafetensorsMayHaveTheFactorsEitherWayRound) {
  const TemporaryFolder folder;
  const std::vector<TokenId> tokens = random_tokens(10, kSmallSizes.vocab, 1);
  const Checkpoint original = checkpoint_of(tensors);
  for (const bool converted : {false, true}) {
    std::vector<NamedTensor> file;
    for (const auto& [name, tensor] : original.tensors()) {
      const bool factor =
          name.find(".att.") != std::string::npos && (name.ends_with('1') || name.ends_with('2'));
      file.push_back({name, converted && factor ? tensor.open().transposed() : tensor.open()});
    }
    write_safetensors(folder / "model", file);
    const LoadedModel model =
        load_model(checkpoint_at(folder / "model"), cpu::open({}), {Precision::Fp32});
    expect_agreement(model, Expected::from_reference(tensors, tokens),
                     Tolerance::of(Precision::Fp32), {7});
  }
}

TEST(Fit, AModelTooLargeIsRefusedBeforeAnythingIsAllocated) {
  const Checkpoint checkpoint = random_checkpoint(released_shapes()[2], 1);
  const auto loading = [&](std::uint64_t available, const LoadOptions& options) {
    return [&checkpoint, available, options] {
      return load_model(checkpoint, std::make_shared<Cramped>(available), options);
    };
  };
  EXPECT_TRUE(fails_with(loading(1'000'000'000, {}), ErrorCode::OutOfMemory,
                         {"3.1 GB of weights", "1.0 GB is free", "smaller model"}));
  EXPECT_TRUE(fails_with(loading(2'500'000'000, {}), ErrorCode::OutOfMemory,
                         {"would fit with --quant all (2.0 GB)"}));
  EXPECT_TRUE(
      fails_with(loading(1'700'000'000, {}), ErrorCode::OutOfMemory, {"--quant-nf4 all (1.4 GB)"}));
  EXPECT_TRUE(fails_with(
      [&] {
        return load_model(checkpoint,
                          std::make_shared<Cramped>(1'000'000'000, DeviceKind::DiscreteGpu), {});
      },
      ErrorCode::OutOfMemory, {"--gpu-layers 2 "}));
  EXPECT_TRUE(fails_with(loading(4'000'000'000, {Precision::Fp32}), ErrorCode::OutOfMemory,
                         {"--precision fp16"}));
  EXPECT_TRUE(fails_with(loading(4'000'000'000, {.capacity = {1024}}), ErrorCode::OutOfMemory,
                         {"13.3 GB of state", "smaller batch"}));
}

TEST(OtherFiles, AreNamedForWhatTheyAre) {
  REQUIRE_FIXTURES();
  for (const auto& [file, cause] :
       std::map<std::string, std::string>{{"adapters/rand-v7.lora", "LoRA"},
                                          {"adapters/rand-v7-lora.pth", "LoRA"},
                                          {"adapters/rand-v7-state.pth", "initial state"},
                                          {"goldens/rand-v7.safetensors", "not an RWKV"}}) {
    const std::filesystem::path path = fixture_path(file);
    EXPECT_TRUE(fails_with([&] { return define_model(checkpoint_at(path), {}); },
                           ErrorCode::Unsupported, {cause}))
        << file;
  }
}

}  // namespace
}  // namespace godwit::test
