#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/core.h>

#include "backend/plain_sampler.hpp"
#include "backend/rig.hpp"
#include "support/devices.hpp"
#include "support/supplied_rows.hpp"

namespace godwit::test {
namespace {

RUN_ON_EVERY_DEVICE(Sampling);

constexpr float kBanned = -INFINITY;
const float kBelowOne = std::nextafter(1.0F, 0.0F);

/// One token from the same logits for each sampler.
StepResult sample(Device& device, const Values& logits, const std::vector<Sampler>& samplers) {
  Readout readout;
  for (const Sampler& sampler : samplers) {
    const int row = supply(readout, logits);
    readout.samples.push_back({row, row, sampler});
  }
  return SuppliedRows(device, static_cast<int>(logits.size()), static_cast<int>(samplers.size()))
      .read(readout);
}

Values bell_shaped(int size, float spread = 6) {
  Random random(size);
  Values logits(size);
  for (float& logit : logits)
    logit = spread * (random.uniform() + random.uniform() + random.uniform()) - 20;
  return logits;
}

/// Checks each sample's token against the reference CDF, and its reported probability.
void expect_reference_samples(Device& device, const Values& logits, Sampler sampler) {
  constexpr int kSamples = 12;
  std::vector<Sampler> samplers;
  for (int n = 0; n < kSamples; ++n) {
    sampler.uniform = std::min(static_cast<float>(n) / (kSamples - 1), kBelowOne);
    samplers.push_back(sampler);
  }
  const StepResult output = sample(device, logits, samplers);
  const std::vector<double> p = plain_shares(logits, sampler);
  // Among tens of thousands kept, rounding may move the cut by a token.
  const bool crowded = std::ranges::count_if(p, [](double share) { return share > 0; }) > 10000;
  const double slack = crowded ? 1e-4 : 1e-5;
  for (int n = 0; n < kSamples; ++n) {
    const double share = p.at(output.tokens[n]);
    const double before = std::accumulate(p.begin(), p.begin() + output.tokens[n], 0.0);
    ASSERT_GT(share, 0);
    ASSERT_NEAR(samplers[n].uniform, before + share / 2, share / 2 + slack);
    ASSERT_NEAR(output.shares[n], share, 1e-4 * share);
  }
}

const std::vector<Sampler>& every_kind() {
  static const std::vector<Sampler> samplers{
      {1},
      {0.7F, 0.6F},
      {2, 1, 3},
      {1.3F, 0.8F, 40},
      {1, 0.7F, 3000},
      {1, 0},
      {50, 1, 1},
      {1, 1, 1 << 30},
      {.temperature = 0.8F, .min_p = 0.3F},
      {.temperature = 1.2F, .top_p = 0.9F, .top_k = 700, .min_p = 0.2F},
      {.temperature = 1, .most_surprise = 11},
      {.temperature = 0.6F, .most_surprise = -1},
      {.temperature = 1, .top_p = 0.02F, .typical = true},
      {.temperature = 0.7F, .top_p = 0.6F, .top_k = 30, .min_p = 0.5F, .typical = true},
      {.temperature = 0.5F, .top_p = 0.01F, .top_k = 128, .temperature_last = true},
      {.temperature = 9, .top_p = 0.5F, .top_k = 128, .temperature_last = true},
      {.temperature = 0.01F, .top_p = 0.4F, .top_k = 48, .typical = true, .temperature_last = true},
      {.temperature = 2, .min_p = 0.1F, .temperature_last = true}};
  return samplers;
}

TEST_P(Sampling, EverySamplerAgreesWithASortingReference) {
  // The last two are as flat as the logits of random weights, and end inside a warp's span.
  for (const auto& [size, spread] :
       {std::pair{5, 6.0F}, {1001, 6.0F}, {65536, 6.0F}, {50277, 1.0F}}) {
    const Values logits = bell_shaped(size, spread);
    for (std::size_t kind = 0; kind < every_kind().size(); ++kind) {
      SCOPED_TRACE(fmt::format("{} tokens, sampler {}", size, kind));
      expect_reference_samples(*device(), logits, every_kind()[kind]);
    }
  }
}

TEST_P(Sampling, TiesGoToTheLowestIds) {
  EXPECT_EQ(sample(*device(), {0, 2, 0, 2, 2}, {{1, 1, 1, 0.9F}, {1, 1, 2, 0.9F}, {1, 0, 0, 0.9F}})
                .tokens,
            (std::vector{1, 3, 1}));
  Values steps = bell_shaped(20001, 1);
  for (float& logit : steps) logit = std::round(logit);
  for (const Values& logits : {Values(20001, 3), steps}) {
    for (const Sampler& sampler : std::vector<Sampler>{
             {1, 1, 7}, {1, 0.333F, 900}, {1, 1, 5000}, {1, 0.3333F, 5000}, {1, 0.0123F}}) {
      SCOPED_TRACE(fmt::format("{} {}", sampler.top_p, sampler.top_k));
      expect_reference_samples(*device(), logits, sampler);
    }
  }
}

TEST_P(Sampling, GreedyTakesTheFirstOfEquals) {
  Values logits = bell_shaped(9003);
  logits[9002] = logits[4100] = 0;
  logits[4099] = -0.0F;
  EXPECT_EQ(sample(*device(), logits, {{}}).tokens, std::vector{4099});
  EXPECT_EQ(sample(*device(), logits, std::vector<Sampler>(150)).tokens, std::vector(150, 4099));
  logits[9002] = 0.5F;
  const StepResult output = sample(*device(), logits, {{}, {1e-44F, 1, 0, 0.5F}});
  EXPECT_EQ(output.tokens, (std::vector{9002, 9002}));
  EXPECT_EQ(output.shares, (Values{1, 1}));
}

TEST_P(Sampling, MinusInfinityBansATokenAndARowThatIsNotFiniteGivesNone) {
  Values few(5000, kBanned);
  few[17] = 1;
  few[4000] = 0.5F;
  few[4999] = -0.7F;
  for (const Sampler& sampler : every_kind()) expect_reference_samples(*device(), few, sampler);

  for (const Values& logits : {Values{0, INFINITY, 0}, Values{1, 0, NAN}, Values(3, kBanned)}) {
    EXPECT_EQ(sample(*device(), logits, {{}}).tokens, std::vector{kNoToken});
    EXPECT_EQ(sample(*device(), logits, every_kind()).tokens,
              std::vector(every_kind().size(), kNoToken));
  }
}

TEST_P(Sampling, AdjustmentsAndMasksChangeOnlyTheirOwnSample) {
  constexpr int kSize = 40003;
  constexpr int kSamples = 9;
  const Values logits = bell_shaped(kSize, 2);
  Random random(1);
  Readout readout;
  Readout ready;
  for (int n = 0; n < kSamples; ++n) {
    Sampler sampler = n % 4 == 0 ? Sampler{} : every_kind()[n];
    sampler.uniform = random.uniform();
    Values adjusted = logits;
    SampleRequest next{supply(readout, logits), n, sampler,
                       static_cast<int>(readout.adjustments.size())};
    for (TokenId token = n; token < kSize && n % 3 != 0; token += 13, ++next.adjustments) {
      // Powers of two, so that every device rounds alike.
      const auto repetition = static_cast<float>(1 << token % 3) / 2;
      readout.adjustments.push_back(
          {token, token % 5 == 0 ? kBanned : 8 * random.uniform() - 4, repetition});
      adjusted[token] *= adjusted[token] > 0 ? 1 / repetition : repetition;
      adjusted[token] += readout.adjustments.back().amount;
    }
    if (n % 2 == 0) {
      TokenMask mask(n * 200 + 3);  // Shorter than the vocabulary, and longer.
      for (std::uint32_t& word : mask) word = static_cast<std::uint32_t>(random.next());
      for (TokenId token = 0; token < kSize; ++token) {
        if (token / 32 >= std::ssize(mask) || (mask[token / 32] >> token % 32 & 1) == 0)
          adjusted[token] = kBanned;
      }
      next.mask = static_cast<int>(readout.masks.size());
      readout.masks.push_back(std::make_shared<const TokenMask>(std::move(mask)));
    }
    readout.samples.push_back(next);
    ready.samples.push_back({supply(ready, adjusted), n, sampler});
  }
  SuppliedRows rows(*device(), kSize, kSamples);
  const StepResult expected = rows.read(ready);
  const StepResult output = rows.read(readout);
  EXPECT_EQ(output.tokens, expected.tokens);
  EXPECT_EQ(output.shares, expected.shares);
}

TEST_P(Sampling, ABiasCannotReviveAMaskedToken) {
  Readout readout{
      .adjustments = {{1, 3e38F}},
      .masks = {std::make_shared<const TokenMask>(1, 0b101), std::make_shared<const TokenMask>()}};
  for (const int mask : {-1, 0, 1}) {
    const int row = supply(readout, {0, 1, 2});
    readout.samples.push_back({.output = row, .slot = row, .adjustments = 1, .mask = mask});
  }
  EXPECT_EQ(SuppliedRows(*device(), 3, 3).read(readout).tokens, (std::vector{1, 2, kNoToken}));
}

TEST_P(Sampling, ASampleDoesNotDependOnItsBatch) {
  constexpr int kSize = 3001;
  constexpr int kSamples = 300;
  Random random(2);
  Readout all;
  for (int n = 0; n < kSamples; ++n) {
    Sampler sampler = n % 7 == 0 ? Sampler{} : every_kind()[random.next() % every_kind().size()];
    sampler.uniform = random.uniform();
    Values logits = bell_shaped(kSize + n, 1 + static_cast<float>(n % 5));
    logits.resize(kSize);
    if (n % 50 == 3) logits[n] = NAN;
    all.adjustments.push_back({n, 5});
    all.samples.push_back({supply(all, logits), n, sampler, n, n % 2});
  }
  SuppliedRows rows(*device(), kSize, kSamples);
  const StepResult together = rows.read(all);
  for (int n = 0; n < kSamples; ++n) {
    Readout one{
        .samples = {all.samples[n]}, .adjustments = all.adjustments, .supplied = {all.supplied[n]}};
    one.samples[0].output = 0;
    const StepResult alone = rows.read(one);
    ASSERT_EQ(alone.tokens[0], together.tokens[n]) << n;
    ASSERT_EQ(alone.shares[0], together.shares[n]) << n;
  }
}

TEST_P(Sampling, QueriesGiveLogProbabilitiesAndTheTopTokens) {
  Values banning(3000, kBanned);
  banning[2000] = 1;
  for (const Values& logits :
       {bell_shaped(7), bell_shaped(65536), bell_shaped(50277, 0.1F), Values(5000, -2), banning}) {
    const auto size = static_cast<int>(logits.size());
    Readout readout;
    const int row = supply(readout, logits);
    const std::vector<TokenId> order = plain_order(logits);
    for (const int count : {3, 0, std::min(size, LogProbQuery::kMostAlternatives), 1})
      readout.queries.push_back({.output = row, .token = order[count / 2], .alternatives = count});
    const StepResult output = SuppliedRows(*device(), size, 1).read(readout);

    const std::vector<double> p = plain_softmax(logits);
    const auto expect_log_prob = [&](float actual, TokenId token) {
      EXPECT_NEAR(std::exp(static_cast<double>(actual)), p[token], 1e-5 * p[token]);
    };
    auto next = output.alternatives.begin();
    for (std::size_t i = 0; i < readout.queries.size(); ++i) {
      expect_log_prob(output.log_probs.at(i), readout.queries[i].token);
      for (int n = 0; n < readout.queries[i].alternatives; ++n, ++next) {
        ASSERT_EQ(next->token, order[n]) << size;
        expect_log_prob(next->log_prob, order[n]);
      }
    }
    EXPECT_EQ(next, output.alternatives.end());
  }
}

TEST_P(Sampling, AQueryOfARowThatIsNotFiniteIsNan) {
  Readout readout{.samples = {{}}, .queries = {{.token = 1, .alternatives = 2}, {.sample = 0}}};
  supply(readout, {0, 1, NAN});
  const StepResult output = SuppliedRows(*device(), 3, 1).read(readout);
  EXPECT_TRUE(std::isnan(output.log_probs.at(0)) && std::isnan(output.log_probs.at(1)));
  ASSERT_EQ(output.alternatives.size(), 2);
  EXPECT_TRUE(std::isnan(output.alternatives[1].log_prob));
}

TEST_P(Sampling, SoftmaxIsAccurateFarFromZero) {
  for (const int size : {1, 37, 65536}) {
    Values logits = bell_shaped(size);
    for (float& logit : logits) logit += 500;
    Rig rig(device(), size);
    Runtime runtime(rig.finish(rig.input()), {2, 1});
    const auto rows = run_all(
        runtime, {{rig.sequence(0, Values(size)), rig.sequence(1, logits)}, Scores::Probabilities});
    const std::vector<double> expected = plain_softmax(logits);
    EXPECT_TRUE(all_near(rows[0], Values(size, 1.0F / static_cast<float>(size)), 1e-6 / size));
    for (int i = 0; i < size; ++i) ASSERT_NEAR(rows[1][i], expected[i], 1e-5 * expected[i]);
  }
}

}  // namespace
}  // namespace godwit::test
