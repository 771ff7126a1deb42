// The CUDA back end's 16-bit states: int16 with deferred writes, which is the default, and fp16.

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/core.h>

#include "backend/cpu/device.hpp"
#include "base/random.hpp"
#include "model/fit.hpp"
#include "support/devices.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace godwit::test {
namespace {

using CudaState = OnEveryDevice;
INSTANTIATE_TEST_SUITE_P(On, CudaState, testing::Values("cuda", "cuda_80", "cuda_basic"),
                         [](const auto& instance) { return instance.param; });

using reference::Version;

Checkpoint small_checkpoint(Version version, std::uint64_t seed = 1) {
  return checkpoint_of(reference::random_model(version, kSmallSizes, seed));
}

LoadedModel exact_model(const Checkpoint& checkpoint) {
  return load_model(checkpoint, cpu::open({}), {Precision::Fp32});
}

/// The logits of each token, given `chunk` tokens a step.
std::vector<float> feed(Runtime& runtime, int slot, std::span<const TokenId> tokens,
                        std::size_t chunk) {
  std::vector<float> logits;
  for (std::size_t first = 0; first < tokens.size(); first += chunk) {
    const auto part = tokens.subspan(first, std::min(chunk, tokens.size() - first));
    const std::vector<float> rows = run_all(runtime, {{sequence_of(slot, part)}}).front();
    logits.insert(logits.end(), rows.begin(), rows.end());
  }
  return logits;
}

TEST_P(CudaState, OnlyTheDefaultIsQuantised) {
  const auto bytes = [&](const DefineOptions& options) {
    const Program program = define_model(small_checkpoint(Version::V7), options).program;
    return static_cast<double>(memory_need(program, {}, *device()).slots) /
           static_cast<double>(program.state_size() * sizeof(float));
  };
  EXPECT_LT(bytes({}), 0.7);
  EXPECT_EQ(bytes({.precision = Precision::Fp32}), 1);
  EXPECT_EQ(bytes({.state_precision = Precision::Fp32}), 1);
}

constexpr int kLongText = 8192;

struct Errors {
  double largest = 0;
  double rms = 0;
};

/// Decodes a text token by token in every slot, and judges the first and the last slot. The last
/// starts a step late, so that their logs fill at different times.
Errors decode_errors(const LoadedModel& model, int slots, const Expected& expected) {
  const std::size_t vocabulary = model.definition.info.vocabulary;
  Runtime runtime(model, {slots, 1});
  double largest = 0, squares = 0, count = 0;
  for (int step = 0; step < kLongText; ++step) {
    Input input;
    std::vector<int> positions;
    for (int slot = 0; slot < slots; ++slot) {
      const int position = slot > 0 && slot == slots - 1 ? step - 1 : step;
      if (position < 0) continue;
      const bool judged = slot == 0 || slot == slots - 1;
      const TokenId token = expected.tokens[judged ? position : (position + slot) % kLongText];
      input.sequences.push_back({slot, {token}, judged ? Outputs::Last : Outputs::None});
      positions.push_back(position);
    }
    const StepOutput output = runtime.infer(input);
    for (std::size_t n = 0; n < positions.size(); ++n) {
      const std::span<const float> logits = output.scores(n);
      for (std::size_t i = 0; i < logits.size(); ++i) {
        const double error = logits[i] - expected.logits[positions[n] * vocabulary + i];
        largest = std::max(largest, std::abs(error));
        squares += error * error;
        ++count;
      }
    }
  }
  const double rms = std::sqrt(squares / count);
  EXPECT_TRUE(std::isfinite(rms));
  fmt::print("Logit errors in a batch of {}: {:.4f} at most, {:.5f} RMS\n", slots, largest, rms);
  return {largest, rms};
}

Expected expected_for(const Checkpoint& checkpoint, const std::vector<TokenId>& text) {
  Runtime exact(exact_model(checkpoint), {});
  return {.tokens = text, .logits = feed(exact, 0, text, kLongText)};
}

TEST_P(CudaState, RandomModelsStayWithinTheLimitOver8192Tokens) {
  for (const Version version : {Version::V6, Version::V7}) {
    const Checkpoint checkpoint = small_checkpoint(version);
    const Expected expected =
        expected_for(checkpoint, random_tokens(kLongText, kSmallSizes.vocab, 1));
    const LoadedModel model = load_model(checkpoint, device(), {});
    for (const int slots : {1, 512})
      EXPECT_LE(decode_errors(model, slots, expected).largest,
                Tolerance::of(Precision::Fp16).logits);
  }
}

// In a batch, a model this wide rounds its matmuls' inputs to one fp16, unlike the narrow ones.
TEST_P(CudaState, AReleasedWidthStaysWithinTheLimitOver8192Tokens) {
  const reference::Sizes sizes{256, 768, 2, 64, 3072, 64, 64, 32, 128};
  for (const Version version : {Version::V6, Version::V7}) {
    const Checkpoint checkpoint = checkpoint_of(reference::random_model(version, sizes, 1));
    const Expected expected = expected_for(checkpoint, random_tokens(kLongText, sizes.vocab, 1));
    EXPECT_LE(decode_errors(load_model(checkpoint, device(), {}), 512, expected).largest,
              Tolerance::of(Precision::Fp16).logits);
  }
}

TEST_P(CudaState, TheDemoDoesNotDriftOver8192Tokens) {
  const Checkpoint checkpoint = checkpoint_at(source_path("assets/demo.pth"));
  Runtime writer(exact_model(checkpoint), {});
  Random random(1);
  std::vector<TokenId> text{'A'};
  while (text.size() < kLongText) {
    const Sampler sampler{.temperature = 1, .uniform = random.uniform()};
    Input input{{{0, {text.back()}, Outputs::Last, sampler}}};
    const TokenId token = writer.infer(input).entries[0].token.value();
    text.push_back(token == 0 ? '\n' : token);  // The end of a document would let it forget.
  }
  const Expected expected = expected_for(checkpoint, text);
  const LoadedModel model = load_model(checkpoint, device(), {});
  const double limit = Tolerance::of(Precision::Fp16).logits;
  EXPECT_LE(decode_errors(model, 1, expected).largest, limit);
  const Errors batched = decode_errors(model, 512, expected);
  EXPECT_LE(batched.largest, limit);
  const LoadedModel wide = load_model(checkpoint, device(), {.state_precision = Precision::Fp32});
  EXPECT_LE(batched.rms, 1.1 * decode_errors(wide, 512, expected).rms);
}

TEST_P(CudaState, ACopyOrASavedStateGoesOnFromAnyPointOfTheLog) {
  constexpr int kUnbroken = 0, kFork = 1, kSpare = 2, kHost = 3;
  // Loading rounds a state once more than decoding does, and so changes later roundings to fp16.
  const double limit = Tolerance::of(Precision::Fp16).logits / 5;
  const std::vector<TokenId> rest = random_tokens(7, kSmallSizes.vocab, 2);
  for (const Version version : {Version::V6, Version::V7}) {
    Runtime runtime(load_model(small_checkpoint(version), device(), {}), {2, 32, 1, 1});
    for (int decoded = 0; decoded < 10; ++decoded) {
      for (const std::size_t chunk : {1, 7}) {
        SCOPED_TRACE(fmt::format("after {} decoded tokens, in chunks of {}", decoded, chunk));
        runtime.init(kUnbroken);
        feed(runtime, kUnbroken, random_tokens(20, kSmallSizes.vocab, 0), 20);
        feed(runtime, kUnbroken, random_tokens(decoded, kSmallSizes.vocab, 1), 1);
        for (const int slot : {kFork, kSpare, kHost}) runtime.copy(kUnbroken, slot);
        const State saved = runtime.read(kUnbroken);
        const std::vector<float> unbroken = feed(runtime, kUnbroken, rest, chunk);

        EXPECT_EQ(feed(runtime, kFork, rest, chunk), unbroken);
        for (const int slot : {kSpare, kHost}) {
          runtime.copy(slot, kFork);
          EXPECT_EQ(feed(runtime, kFork, rest, chunk), unbroken);
        }
        runtime.load(kFork, saved);
        EXPECT_TRUE(all_near(feed(runtime, kFork, rest, chunk), unbroken, limit));
      }
    }
  }
}

TEST_P(CudaState, EachKeyKeepsItsOwnScale) {
  Runtime runtime(load_model(small_checkpoint(Version::V7), device(), {}), {});
  State state = runtime.read(0);
  Random random(1);
  const auto scale_at = [](std::size_t i) {
    return std::pow(10.0F, static_cast<float>(i / kSmallSizes.head_size % 31) - 15);
  };
  for (std::size_t i = 0; i < state.size(); ++i)
    state[i] = (random.uniform() * 2 - 1) * scale_at(i);
  runtime.load(0, state);
  const State back = runtime.read(0);
  for (std::size_t i = 0; i < state.size(); ++i)
    ASSERT_NEAR(back[i] / scale_at(i), state[i] / scale_at(i), 1.0 / 65000) << "at " << i;
}

// Nothing is removed from RWKV-6's state, so it can outgrow fp16.
TEST_P(CudaState, AStateBeyondTheRangeOfFp16Works) {
  const Checkpoint checkpoint = small_checkpoint(Version::V6);
  Runtime exact(exact_model(checkpoint), {});
  Runtime runtime(load_model(checkpoint, device(), {}), {});
  State state;
  Random random(1);
  for (const StateSpec& part : exact.program().states) {
    for (std::int64_t i = 0; i < part.size(); ++i)
      state.push_back((random.uniform() - 0.5F) * (part.head_size > 0 ? 1e7F : 1));
  }
  const std::vector<TokenId> tokens = random_tokens(40, kSmallSizes.vocab, 1);
  for (const std::size_t chunk : {1, 40}) {
    exact.load(0, state);
    runtime.load(0, state);
    EXPECT_TRUE(all_near(feed(runtime, 0, tokens, chunk), feed(exact, 0, tokens, chunk),
                         Tolerance::of(Precision::Fp16).logits));
  }
}

TEST_P(CudaState, AnOverflowIsNotRoundedAway) {
  Runtime runtime(load_model(small_checkpoint(Version::V7), device(), {}), {});
  const auto broken = std::make_shared<std::vector<float>>(kSmallSizes.width, 3e38F);
  run_all(runtime, {{{0, {Embedding(broken)}, Outputs::None}}});
  feed(runtime, 0, random_tokens(9, kSmallSizes.vocab, 1), 1);
  const std::vector<float> logits = feed(runtime, 0, random_tokens(5, kSmallSizes.vocab, 2), 5);
  EXPECT_TRUE(std::ranges::none_of(logits, [](float logit) { return std::isfinite(logit); }));
}

TEST_P(CudaState, AnFp16StateFollowsTheReference) {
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

TEST_P(CudaState, AnFp16StateComesBackFromTheHostAsItLeft) {
  Runtime runtime(load_model(checkpoint_of(reference::random_rwkv7(kSmallSizes, 1)), device(),
                             {.state_precision = Precision::Fp16}),
                  {2});
  run_all(runtime, {{sequence_of(0, random_tokens(20, kSmallSizes.vocab, 1))}});
  runtime.load(1, runtime.read(0));
  EXPECT_EQ(runtime.read(1), runtime.read(0));
  EXPECT_EQ(run_all(runtime, {{{1, {5, 6}}}}), run_all(runtime, {{{0, {5, 6}}}}));
}

// Rounding fp16 to nearest would leave the state unchanged, since a token decays it by 1 part in
// 13,000.
TEST_P(CudaState, DecaysBelowOneUlpAreKept) {
  constexpr int kTokens = 1000;
  constexpr double kDecayBias = -9;
  reference::Sizes sizes = kSmallSizes;
  sizes.layers = 1;
  reference::Tensors tensors = reference::random_rwkv7(sizes, 1);
  for (const auto& [name, value] :
       {std::pair("w0", kDecayBias), {"w2", 0}, {"key.weight", 0}})  // Nothing added or removed.
    std::ranges::fill(tensors.at(std::string("blocks.0.att.") + name).values, value);
  const auto sum_of_matrices = [&](const State& all) {
    return std::reduce(all.begin() + sizes.width, all.end() - sizes.width, 0.0);
  };

  for (const auto precision : {std::optional<Precision>(), {Precision::Fp16}}) {
    Runtime runtime(load_model(checkpoint_of(tensors), device(), {.state_precision = precision}),
                    {1, 1});
    State state = runtime.read(0);
    Random random(1);
    for (float& value : state) value = 1 + random.uniform();
    runtime.load(0, state);
    run_all(runtime, {{sequence_of(0, random_tokens(kTokens, sizes.vocab, 1), Outputs::None)}});
    EXPECT_NEAR(sum_of_matrices(runtime.read(0)) / sum_of_matrices(state),
                std::exp(kTokens * kDecayScale / (1 + std::exp(-kDecayBias))),
                precision ? 0.005 : 1e-4);
  }
}

/// KL(p ‖ q) in nats.
double divergence(std::span<const float> p, std::span<const float> q) {
  double sum = 0;
  for (std::size_t i = 0; i < p.size(); ++i)
    sum += p[i] > 0 ? p[i] * std::log(double{p[i]} / q[i]) : 0;
  return sum;
}

// Token by token, so that the state is rounded every time. The text is the model's own.
TEST_P(CudaState, AnFp16StateStaysCloseAfter8192Tokens) {
  constexpr int kBefore = 8192;
  constexpr int kJudged = 512;
  const Checkpoint checkpoint = checkpoint_at(source_path("assets/demo.pth"));
  Runtime exact(load_model(checkpoint, device(), {.state_precision = Precision::Fp32}), {1, 1});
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
