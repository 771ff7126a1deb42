#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/core.h>

#include "backend/rig.hpp"
#include "support/devices.hpp"

namespace godwit::test {
namespace {

RUN_ON_EVERY_DEVICE(Sampling);

/// What a Sampler promises, by sorting.
std::vector<double> probabilities(const Values& logits, const Sampler& sampler) {
  const double peak = std::ranges::max(logits);
  std::vector<double> weights;
  for (const float logit : logits)
    weights.push_back(std::exp((logit - peak) / sampler.temperature));
  std::vector<double> sorted = weights;
  std::ranges::sort(sorted, std::greater<>());
  const double kth =
      sampler.top_k > 0 && sampler.top_k < std::ssize(sorted) ? sorted[sampler.top_k - 1] : 0;
  std::erase_if(sorted, [&](double weight) { return weight < kth; });
  std::vector<double> sums(sorted.size());
  std::partial_sum(sorted.begin(), sorted.end(), sums.begin());
  const double least =
      sorted[std::ranges::lower_bound(sums, sampler.top_p * sums.back()) - sums.begin()];
  for (double& weight : weights) weight = weight < least ? 0 : weight;
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= total;
  return weights;
}

/// One token from the same logits for each sampler, all in one step.
std::vector<TokenId> draw(const std::shared_ptr<Device>& device, const Values& logits,
                          const std::vector<Sampler>& samplers, float gain = 1) {
  Rig rig(device, static_cast<int>(logits.size()));
  rig.emit(Map{.a = rig.input(), .b = gain, .out = rig.input()});
  SimpleRuntime runtime(rig.finish(rig.input()), {static_cast<int>(samplers.size()), 1});
  Input input{.scores = Scores::None};
  for (const Sampler& sampler : samplers) {
    input.sequences.push_back(rig.sequence(static_cast<int>(input.sequences.size()), logits));
    input.sequences.back().sampler = sampler;
  }
  const StepOutput output = runtime.infer(input);
  std::vector<TokenId> tokens;
  tokens.reserve(samplers.size());
  for (const StepOutput::Entry& entry : output.entries) tokens.push_back(entry.token.value());
  return tokens;
}

Values bell_shaped(int size) {
  Random random(size);
  Values logits(size);
  for (float& logit : logits)
    logit = 6 * (random.uniform() + random.uniform() + random.uniform()) - 20;
  return logits;
}

TEST_P(Sampling, EachDrawIsWhereItsNumberFallsAmongTheKeptTokens) {
  constexpr int kDraws = 24;
  for (const int size : {5, 1001, 65536}) {
    const Values logits = bell_shaped(size);
    for (Sampler sampler : std::vector<Sampler>{{1, 1, 0},
                                                {0.7F, 0.6F, 0},
                                                {2, 1, 3},
                                                {1.3F, 0.8F, 40},
                                                {1, 0, 0},
                                                {50, 1, 1},
                                                {1, 1, 1 << 30}}) {
      SCOPED_TRACE(fmt::format("{} tokens, {} {} {}", size, sampler.temperature, sampler.top_p,
                               sampler.top_k));
      std::vector<Sampler> samplers;
      for (int n = 0; n < kDraws; ++n) {
        sampler.uniform =
            std::min(static_cast<float>(n) / (kDraws - 1), std::nextafter(1.0F, 0.0F));
        samplers.push_back(sampler);
      }
      const std::vector<TokenId> tokens = draw(device(), logits, samplers);
      const std::vector<double> p = probabilities(logits, sampler);
      for (int n = 0; n < kDraws; ++n) {
        const double share = p.at(tokens[n]);
        const double before = std::accumulate(p.begin(), p.begin() + tokens[n], 0.0);
        ASSERT_GT(share, 0);
        ASSERT_NEAR(samplers[n].uniform, before + share / 2, share / 2 + 1e-5);
      }
    }
  }
}

TEST_P(Sampling, GreedyTakesTheFirstOfEquals) {
  Values logits = bell_shaped(9003);
  logits[9002] = logits[4100] = logits[4099] = -1;
  EXPECT_EQ(draw(device(), logits, {{}}), std::vector{4099});
  logits[9002] = -0.5F;
  EXPECT_EQ(draw(device(), logits, {{}, {1e-44F, 1, 0, 0.5F}}), (std::vector{9002, 9002}));
}

TEST_P(Sampling, TiesGoToTheLowestIds) {
  EXPECT_EQ(draw(device(), {0, 2, 0, 2, 2}, {{1, 1, 1, 0.9F}, {1, 1, 2, 0.9F}, {1, 0, 0, 0.9F}}),
            (std::vector{1, 3, 1}));
}

TEST_P(Sampling, MinusInfinityBansATokenAndOverflowGivesNone) {
  const std::vector<Sampler> samplers{{}, {1, 0.9F, 2, 0.7F}};
  EXPECT_EQ(draw(device(), {-1e30F, 0, -1e30F, 0}, samplers, 1e30F), (std::vector{1, 3}));
  for (const Values& logits : {Values{0, 1e30F, 0}, Values{-1e30F, -1e30F, -1e30F}}) {
    EXPECT_EQ(draw(device(), logits, samplers, 1e30F), (std::vector{kNoToken, kNoToken}));
  }
}

TEST_P(Sampling, SoftmaxIsAccurateFarFromZero) {
  for (const int size : {1, 37, 65536}) {
    Values logits = bell_shaped(size);
    for (float& logit : logits) logit += 500;
    Rig rig(device(), size);
    SimpleRuntime runtime(rig.finish(rig.input()), {2, 1});
    const auto rows = run_all(
        runtime, {{rig.sequence(0, Values(size)), rig.sequence(1, logits)}, Scores::Probabilities});
    const std::vector<double> expected = probabilities(logits, {1});
    EXPECT_TRUE(all_near(rows[0], Values(size, 1.0F / static_cast<float>(size)), 1e-6 / size));
    for (int i = 0; i < size; ++i) ASSERT_NEAR(rows[1][i], expected[i], 1e-5 * expected[i]);
  }
}

}  // namespace
}  // namespace godwit::test
