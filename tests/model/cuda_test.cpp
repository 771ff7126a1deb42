// The CUDA back end's choice of kernels, which varies with the width and the batch.

#include <algorithm>
#include <future>
#include <numeric>

#include <fmt/core.h>

#include "backend/cpu/device.hpp"
#include "base/system.hpp"
#include "model/random_checkpoint.hpp"
#include "support/devices.hpp"
#include "support/models.hpp"

namespace godwit::test {
namespace {

using Cuda = OnEveryDevice;
INSTANTIATE_TEST_SUITE_P(On, Cuda, testing::Values("cuda", "cuda_120", "cuda_80", "cuda_basic"),
                         [](const auto& instance) { return instance.param; });

using reference::Version;
using Logits = std::vector<std::vector<float>>;

/// Two layers of a released size, with the CPU back end's logits for a few texts.
class WideModel {
 public:
  static constexpr int kLength = 70;

  explicit WideModel(std::string_view name, Quantisation quantisation = {},
                     std::optional<Encoding> gguf = {})
      : checkpoint_(make(name, gguf)), quantisation_(std::move(quantisation)) {
    Runtime runtime(load(cpu::open({}), Precision::Fp32), {kTexts, 1024});
    Input input;
    for (int n = 0; n < kTexts; ++n) {
      texts_.push_back(random_tokens(kLength, kVocabulary, n));
      input.sequences.push_back(sequence_of(n, texts_.back()));
    }
    expected_ = run_all(runtime, input);
  }

  [[nodiscard]] LoadedModel load(std::shared_ptr<Device> device,
                                 std::optional<Precision> state = {}) const {
    return load_model(
        checkpoint_, std::move(device),
        {.threads = usable_cpu_count(), .quantisation = quantisation_, .state_precision = state});
  }

  /// Prefills each slot with lengths[slot] tokens and then decodes one, and repeats that to check
  /// determinism.
  void check(const LoadedModel& model, const std::vector<int>& lengths) const {
    const int slots = static_cast<int>(lengths.size());
    const int rows = std::reduce(lengths.begin(), lengths.end());
    SCOPED_TRACE(fmt::format("{} rows of {} slots", rows, slots));
    Runtime runtime(model, {slots, rows});
    const auto run = [&](bool second) {
      Input input;
      for (int slot = 0; slot < slots; ++slot) {
        const std::span text(texts_[slot % kTexts]);
        if (!second) runtime.init(slot);
        input.sequences.push_back(
            sequence_of(slot, second ? text.subspan(lengths[slot], 1) : text.first(lengths[slot]),
                        Outputs::Last));
      }
      return run_all(runtime, input);
    };
    const Logits first = run(false);
    const Logits second = run(true);
    for (int slot = 0; slot < slots; ++slot) {
      ASSERT_TRUE(agrees(first[slot], slot, lengths[slot] - 1)) << "in slot " << slot;
      ASSERT_TRUE(agrees(second[slot], slot, lengths[slot])) << "a token later in slot " << slot;
    }
    EXPECT_TRUE(run(false) == first && run(true) == second) << "a second run differs";
  }

 private:
  static constexpr int kTexts = 7;  // Divides no tile's row count.
  static constexpr int kVocabulary = 1000;

  static Checkpoint make(std::string_view name, std::optional<Encoding> gguf) {
    ModelShape shape = *std::ranges::find(released_shapes(), name, &ModelShape::name);
    shape.gguf = gguf;
    shape.info.layers = 2;
    shape.info.vocabulary = kVocabulary;
    return random_checkpoint(shape, usable_cpu_count());
  }

  [[nodiscard]] testing::AssertionResult agrees(std::span<const float> logits, int slot,
                                                std::size_t position) const {
    return all_near(
        logits, std::span(expected_[slot % kTexts]).subspan(position * kVocabulary, kVocabulary),
        Tolerance::of(Precision::Fp16).logits);
  }

  Checkpoint checkpoint_;
  Quantisation quantisation_;
  std::vector<std::vector<TokenId>> texts_;
  Logits expected_;
};

/// Runs of every length, single rows among them, that make up `rows`.
std::vector<int> mixed_lengths(int rows) {
  std::vector<int> lengths;
  for (int n = 1; rows > 0; rows -= lengths.back(), ++n)
    lengths.push_back(std::min(rows, n * 37 % (WideModel::kLength - 1) + 1));
  return lengths;
}

void check_every_class(const std::shared_ptr<Device>& device, std::string_view name) {
  const WideModel wide(name);
  for (const std::optional<Precision> state :
       {std::optional<Precision>(), {Precision::Fp32}, {Precision::Fp16}}) {
    SCOPED_TRACE(!state ? "int16 state" : state == Precision::Fp16 ? "fp16 state" : "fp32 state");
    const LoadedModel model = wide.load(device, state);
    for (const int batch : {1, 2, 3, 8, 13, 32, 40, 64, 90, 128, 190, 256, 512, 1024})
      wide.check(model, std::vector(batch, 1));
    for (const int rows : {5, 100, 1024, 4096}) wide.check(model, mixed_lengths(rows));
  }
}

TEST_P(Cuda, EveryClassAgreesWithTheCpuAtWidth768) { check_every_class(device(), "0.1b"); }
TEST_P(Cuda, EveryClassAgreesWithTheCpuAtWidth2048) { check_every_class(device(), "1.5b"); }
TEST_P(Cuda, EveryClassAgreesWithTheCpuAtWidth2560) { check_every_class(device(), "2.9b"); }
TEST_P(Cuda, EveryClassAgreesWithTheCpuAtWidth4096) { check_every_class(device(), "7.2b"); }
TEST_P(Cuda, EveryClassOfRwkv7aAgreesWithTheCpu) { check_every_class(device(), "7a-0.1b"); }
TEST_P(Cuda, EveryClassOfRwkv6AgreesWithTheCpu) { check_every_class(device(), "v6-1.6b"); }

void check_quantised(const std::shared_ptr<Device>& device, const WideModel& wide) {
  const LoadedModel model = wide.load(device);
  for (const int batch : {1, 2, 3, 8, 13, 32, 40, 128}) wide.check(model, std::vector(batch, 1));
  for (const int rows : {5, 190, 300, 1024}) wide.check(model, mixed_lengths(rows));
}

/// One layer has 4 bits and the other 8.
void check_quantised(const std::shared_ptr<Device>& device, std::string_view name) {
  check_quantised(device, WideModel(name, {.int8 = 2, .nf4 = 1}));
}

TEST_P(Cuda, QuantisedAgreesWithTheCpuAtWidth768) { check_quantised(device(), "0.1b"); }
TEST_P(Cuda, QuantisedAgreesWithTheCpuAtWidth2048) { check_quantised(device(), "1.5b"); }
TEST_P(Cuda, QuantisedAgreesWithTheCpuAtWidth2560) { check_quantised(device(), "2.9b"); }
TEST_P(Cuda, QuantisedAgreesWithTheCpuAtWidth4096) { check_quantised(device(), "7.2b"); }
TEST_P(Cuda, QuantisedRwkv7aAgreesWithTheCpu) { check_quantised(device(), "7a-0.1b"); }
TEST_P(Cuda, QuantisedRwkv6AgreesWithTheCpu) { check_quantised(device(), "v6-1.6b"); }

TEST_P(Cuda, GgufAgreesWithTheCpu) {
  check_quantised(device(), WideModel("2.9b", {}, Encoding::Q4_K));
  check_quantised(device(), WideModel("0.4b", {}, Encoding::Q6_K));
}

// No size but the width is a whole number of tiles.
TEST_P(Cuda, DecodingAloneTakesEveryEncoding) {
  using enum Encoding;
  const auto check = [&](std::optional<Encoding> gguf, const Quantisation& quantisation) {
    const ModelShape shape{"", {7, 50, 3, 320, 64, 1001, {40, 96, 9, 500}}, 0.2, gguf};
    const Checkpoint checkpoint = random_checkpoint(shape, 1);
    LoadOptions options;
    options.quantisation = quantisation;
    Runtime actual(load_model(checkpoint, device(), options), {1, 1});
    options.precision = Precision::Fp32;
    Runtime exact(load_model(checkpoint, cpu::open({}), options), {1, 1});
    const Input input{{sequence_of(0, random_tokens(6, shape.info.vocabulary, 1))}};
    return all_near(run_all(actual, input).front(), run_all(exact, input).front(),
                    Tolerance::of(Precision::Fp16).logits);
  };
  for (const Encoding gguf : {Int8, Q4_0, Q4_1, Q5_0, Q5_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K})
    EXPECT_TRUE(check(gguf, {})) << name_of(gguf);
  EXPECT_TRUE(check({}, {.int8 = 3, .nf4 = 1, .int6 = 2}));
  EXPECT_TRUE(check({}, {.sf4 = 2}));
}

/// Checks every row of logits against the CPU's, for one step of these runs and a token after it.
void check_runs(const Checkpoint& checkpoint, const std::shared_ptr<Device>& device,
                const std::vector<int>& lengths) {
  const int slots = static_cast<int>(lengths.size());
  const Capacity capacity{slots, std::reduce(lengths.begin(), lengths.end())};
  SCOPED_TRACE(fmt::format("{} rows of {} slots", capacity.chunk_size, slots));
  Runtime actual(load_model(checkpoint, device, {}), capacity);
  Runtime exact(load_model(checkpoint, cpu::open({}), {Precision::Fp32}), capacity);
  for (const bool prefill : {true, true, false}) {
    Input input;
    for (int slot = 0; slot < slots; ++slot) {
      input.sequences.push_back(
          sequence_of(slot, random_tokens(prefill ? lengths[slot] : 1, kSmallSizes.vocab, slot)));
    }
    const Logits logits = run_all(actual, input);
    const Logits expected = run_all(exact, input);
    for (int slot = 0; slot < slots; ++slot) {
      ASSERT_TRUE(all_near(logits[slot], expected[slot], Tolerance::of(Precision::Fp16).logits))
          << "in slot " << slot;
    }
  }
}

// With few heads, prefill cuts long runs into segments and scans them in parallel.
TEST_P(Cuda, LongRunsAgreeWithTheCpu) {
  for (const Version version : {Version::V52, Version::V6, Version::V7}) {
    const Checkpoint checkpoint = checkpoint_of(reference::random_model(version, kSmallSizes, 2));
    for (const std::vector<int>& lengths :
         {std::vector{1024}, {401}, {300, 1, 45, 513, 2, 161, 1}, {96, 192, 97, 95, 288}}) {
      check_runs(checkpoint, device(), lengths);
    }
  }
}

// A single sequence takes the megakernel, whose inputs to matmuls keep their precision. Steps of
// two sequences come between, so each way goes on from the other's state at every point of the log.
TEST_P(Cuda, DecodingAloneAndInABatchShareAState) {
  for (const reference::Sizes& sizes :
       {kSmallSizes, {50, 64, 1, 64, 70, 5, 9, 3, 11}, {50, 576, 3, 64, 1001, 192, 40, 128, 500}}) {
    const Checkpoint checkpoint = checkpoint_of(reference::random_rwkv7(sizes, 4));
    Runtime actual(load_model(checkpoint, device(), {}), {2, 8});
    Runtime exact(load_model(checkpoint, cpu::open({}), {Precision::Fp32}), {2, 8});
    const std::vector<TokenId> tokens = random_tokens(22, sizes.vocab, 1);
    for (std::size_t n = 0; n < tokens.size(); ++n) {
      Input input{{{1, {tokens[n]}}}};
      const bool only_alone = n < 9;
      if (!only_alone && n % 3 == 0) input.sequences.push_back({0, {tokens[n - 1]}});
      const double limit = Tolerance::of(Precision::Fp16).logits;
      ASSERT_TRUE(all_near(run_all(actual, input).front(), run_all(exact, input).front(),
                           only_alone && GetParam() != "cuda_basic" ? limit / 10 : limit))
          << "at token " << n << " and the width " << sizes.width;
    }
  }
}

// Each megakernel needs every SM, so two that both held some would wait for ever.
TEST_P(Cuda, SeveralRuntimesDecodeAtOnce) {
  const LoadedModel model =
      load_model(checkpoint_of(reference::random_rwkv7(kSmallSizes, 1)), device(), {});
  const auto decode = [&model] {
    Runtime runtime(model, {1, 1});
    return run_all(runtime, {{sequence_of(0, random_tokens(500, kSmallSizes.vocab, 1))}});
  };
  const Logits alone = decode();
  std::vector<std::future<Logits>> others(3);
  for (std::future<Logits>& other : others) other = std::async(std::launch::async, decode);
  for (std::future<Logits>& other : others) EXPECT_TRUE(other.get() == alone);
}

TEST_P(Cuda, Rwkv6TakesDecaysOfZeroAndOfOne) {
  reference::Tensors tensors = reference::random_model(Version::V6, kSmallSizes, 3);
  for (const char* name : {"blocks.0.att.time_decay", "blocks.1.att.time_decay"}) {
    auto& decays = tensors.at(name).values;
    for (std::size_t i = 0; i < decays.size(); i += 4) {
      decays[i] = 8;
      decays[i + 1] = -24;
    }
  }
  check_runs(checkpoint_of(tensors), device(), {500, 1, 30});
}

// Short enough for compute-sanitizer. It runs without cuBLASLt, as the archives may, since
// racecheck reports hazards in that library's kernels and then crashes in them.
TEST_P(Cuda, EveryKernelRunsOnce) {
  const std::shared_ptr<Device> bare = open_without_blas(GetParam());
  const WideModel wide("0.4b");
  const LoadedModel model = wide.load(bare);
  for (const int batch : {1, 3, 8, 40}) wide.check(model, std::vector(batch, 1));
  wide.check(model, mixed_lengths(500));
  const WideModel gguf("0.1b", {}, Encoding::Q4_K);
  const LoadedModel quantised = gguf.load(bare);
  for (const int batch : {1, 3, 40}) gguf.check(quantised, std::vector(batch, 1));
  for (const Version version : {Version::V6, Version::V7}) {
    const Checkpoint small = checkpoint_of(reference::random_model(version, kSmallSizes, 2));
    check_runs(small, bare, {400, 1});
  }
}

}  // namespace
}  // namespace godwit::test
