// What only the CUDA back end has: kernels that vary with the width and the batch, and fp16 states.

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/core.h>

#include "backend/cpu/device.hpp"
#include "base/random.hpp"
#include "base/system.hpp"
#include "model/random_checkpoint.hpp"
#include "support/devices.hpp"
#include "support/files.hpp"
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

  explicit WideModel(std::string_view name, Quantisation quantisation = {})
      : checkpoint_(make(name)), quantisation_(std::move(quantisation)) {
    Runtime runtime(load(cpu::open({}), Precision::Fp32), {kTexts, 1024});
    Input input;
    for (int n = 0; n < kTexts; ++n) {
      texts_.push_back(random_tokens(kLength, kVocabulary, n));
      input.sequences.push_back(sequence_of(n, texts_.back()));
    }
    expected_ = run_all(runtime, input);
  }

  [[nodiscard]] LoadedModel load(std::shared_ptr<Device> device, Precision state) const {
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

  static Checkpoint make(std::string_view name) {
    ModelShape shape = *std::ranges::find(released_shapes(), name, &ModelShape::name);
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
  for (const Precision state : {Precision::Fp32, Precision::Fp16}) {
    SCOPED_TRACE(state == Precision::Fp16 ? "fp16 state" : "fp32 state");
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
TEST_P(Cuda, EveryClassOfRwkv6AgreesWithTheCpu) { check_every_class(device(), "v6-1.6b"); }

// Short enough for compute-sanitizer.
TEST_P(Cuda, EveryKernelRunsOnce) {
  const WideModel wide("0.4b");
  const LoadedModel model = wide.load(device(), Precision::Fp16);
  for (const int batch : {1, 8, 40}) wide.check(model, std::vector(batch, 1));
  wide.check(model, mixed_lengths(500));
}

/// One layer has 4 bits and the other 8.
void check_quantised(const std::shared_ptr<Device>& device, std::string_view name) {
  const WideModel wide(name, {.int8 = 2, .nf4 = 1});
  const LoadedModel model = wide.load(device, Precision::Fp32);
  for (const int batch : {1, 2, 3, 8, 13, 32, 40, 128}) wide.check(model, std::vector(batch, 1));
  for (const int rows : {5, 190, 300, 1024}) wide.check(model, mixed_lengths(rows));
}

TEST_P(Cuda, QuantisedAgreesWithTheCpuAtWidth768) { check_quantised(device(), "0.1b"); }
TEST_P(Cuda, QuantisedAgreesWithTheCpuAtWidth2048) { check_quantised(device(), "1.5b"); }
TEST_P(Cuda, QuantisedAgreesWithTheCpuAtWidth2560) { check_quantised(device(), "2.9b"); }
TEST_P(Cuda, QuantisedAgreesWithTheCpuAtWidth4096) { check_quantised(device(), "7.2b"); }
TEST_P(Cuda, QuantisedRwkv6AgreesWithTheCpu) { check_quantised(device(), "v6-1.6b"); }

TEST_P(Cuda, AnFp16StateFollowsTheReference) {
  for (const Version version : {Version::V52, Version::V6, Version::V7}) {
    for (const reference::Sizes& sizes : {kSmallSizes, {65, 60, 2, 20, 99, 13, 9, 5, 17}}) {
      const reference::Tensors tensors = reference::random_model(version, sizes, 1);
      const Expected expected = Expected::from_reference(tensors, random_tokens(50, 65, 3));
      for (const Precision precision : {Precision::Fp32, Precision::Fp16}) {
        expect_agreement(load_model(checkpoint_of(tensors), device(),
                                    {.precision = precision, .state_precision = Precision::Fp16}),
                         expected, Tolerance::of(Precision::Fp16), {1, 7, 256});
      }
    }
  }
}

TEST_P(Cuda, AnFp16StateComesBackFromTheHostAsItLeft) {
  Runtime runtime(load_model(checkpoint_of(reference::random_rwkv7(kSmallSizes, 1)), device(),
                             {.state_precision = Precision::Fp16}),
                  {2});
  run_all(runtime, {{sequence_of(0, random_tokens(20, kSmallSizes.vocab, 1))}});
  runtime.load(1, runtime.read(0));
  EXPECT_EQ(runtime.read(1), runtime.read(0));
  EXPECT_EQ(run_all(runtime, {{{1, {5, 6}}}}), run_all(runtime, {{{0, {5, 6}}}}));
}

// Rounding to nearest would leave the state unchanged, since a token decays it by 1 part in 13,000.
TEST_P(Cuda, AnFp16StateKeepsDecaysBelowOneUlp) {
  constexpr int kTokens = 1000;
  constexpr double kDecayBias = -9;
  reference::Sizes sizes = kSmallSizes;
  sizes.layers = 1;
  reference::Tensors tensors = reference::random_rwkv7(sizes, 1);
  for (const auto& [name, value] :
       {std::pair("w0", kDecayBias), {"w2", 0}, {"key.weight", 0}})  // Nothing added or removed.
    std::ranges::fill(tensors.at(std::string("blocks.0.att.") + name).values, value);
  Runtime runtime(
      load_model(checkpoint_of(tensors), device(), {.state_precision = Precision::Fp16}), {1, 1});

  State state = runtime.read(0);
  Random random(1);
  for (float& value : state) value = 1 + random.uniform();
  runtime.load(0, state);
  run_all(runtime, {{sequence_of(0, random_tokens(kTokens, sizes.vocab, 1), Outputs::None)}});

  const auto sum_of_matrices = [&](const State& all) {
    return std::reduce(all.begin() + sizes.width, all.end() - sizes.width, 0.0);
  };
  EXPECT_NEAR(sum_of_matrices(runtime.read(0)) / sum_of_matrices(state),
              std::exp(kTokens * kDecayScale / (1 + std::exp(-kDecayBias))), 0.005);
}

/// KL(p ‖ q) in nats.
double divergence(std::span<const float> p, std::span<const float> q) {
  double sum = 0;
  for (std::size_t i = 0; i < p.size(); ++i)
    sum += p[i] > 0 ? p[i] * std::log(double{p[i]} / q[i]) : 0;
  return sum;
}

// Token by token, so that the state is rounded every time. The text is the model's own.
TEST_P(Cuda, AnFp16StateStaysCloseAfter8192Tokens) {
  constexpr int kBefore = 8192;
  constexpr int kJudged = 512;
  const Checkpoint checkpoint = checkpoint_at(source_path("assets/demo.pth"));
  Runtime exact(load_model(checkpoint, device(), {}), {1, 1});
  Runtime narrow(load_model(checkpoint, device(), {.state_precision = Precision::Fp16}), {1, 1});
  Random random(1);
  TokenId token = 'A';
  double total = 0;
  for (int n = 0; n < kBefore + kJudged; ++n) {
    const Sampler sampler{.temperature = 1, .uniform = random.uniform()};
    Input input{{{0, {token}, Outputs::Last, sampler}}, Scores::Probabilities};
    Input same = input;
    PendingStep other = narrow.submit(same);
    const StepOutput output = exact.infer(input);
    if (n >= kBefore) total += divergence(output.scores(0), std::move(other).get().scores(0));
    token = output.entries[0].token.value();
    if (token == 0) token = '\n';  // The end of a document would let the model forget it.
  }
  fmt::print("KL divergence of the fp16 state: {:.2g}\n", total / kJudged);
  EXPECT_LT(total / kJudged, 1e-3);
  EXPECT_NE(narrow.read(0), exact.read(0));
}

}  // namespace
}  // namespace godwit::test
