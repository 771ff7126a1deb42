#include "engine/token_sampler.hpp"

#include <cmath>
#include <set>
#include <utility>

#include "engine/sampling_options.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/supplied_rows.hpp"

namespace godwit::test {
namespace {

RUN_ON_EVERY_DEVICE(TokenSamplers);

using Shares = std::map<TokenId, float>;

constexpr float kDecay = 0.99654026F;

SampleRequest next_draw(TokenSampler& sampler) {
  Readout readout;
  sampler.add_sample(readout, 0, 0);
  return readout.samples.at(0);
}

/// What the next draw adds to each token's logit.
Shares adjustments_of(TokenSampler& sampler) {
  Readout readout{.adjustments = {{-1, 1}}};
  sampler.add_sample(readout, 0, 0);
  Shares amounts;
  const SampleRequest& draw = readout.samples.at(0);
  for (int n = 0; n < draw.adjustments; ++n) {
    const Adjustment adjustment = readout.adjustments.at(draw.first_adjustment + n);
    EXPECT_TRUE(amounts.emplace(adjustment.token, adjustment.amount).second);
  }
  return amounts;
}

void expect_near(const Shares& actual, const Shares& expected, double limit = 1e-6) {
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto& [token, value] : expected) EXPECT_NEAR(actual.at(token), value, limit) << token;
}

/// The first samples of many answers, from the probabilities 0.4, 0.3, 0.2 and 0.1. Their
/// frequencies must match the shares that they report, which are returned.
Shares first_draws(Device& device, Sampling sampling) {
  constexpr int kAnswers = 4000;
  sampling.temperature_last = true;
  check_sampling(sampling, 4);
  Readout readout;
  for (int answer = 0; answer < kAnswers; ++answer) {
    const int row =
        supply(readout, {std::log(0.4F), std::log(0.3F), std::log(0.2F), std::log(0.1F)});
    TokenSampler(sampling, 1, answer).add_sample(readout, row, row);
  }
  const StepResult output = SuppliedRows(device, 4, kAnswers).read(readout);
  Shares shares;
  Shares frequencies;
  for (int n = 0; n < kAnswers; ++n) {
    shares[output.tokens[n]] = output.shares[n];
    frequencies[output.tokens[n]] += 1.0F / kAnswers;
  }
  expect_near(frequencies, shares, 0.03);
  return shares;
}

TEST_P(TokenSamplers, ReproduceTheWorkedExamplesOfAi00) {
  const auto expect = [&](const Sampling& sampling, const Shares& shares) {
    expect_near(first_draws(*device(), sampling), shares);
  };
  expect({.temperature = 0.5F, .top_k = 128, .top_p = 0.5F}, {{0, 0.64F}, {1, 0.36F}});
  expect({.top_p = 0}, {{0, 1}});
  expect({.top_k = 1}, {{0, 1}});
  expect({.top_k = 128, .typical_p = 0.45F}, {{1, 0.6F}, {2, 0.4F}});
  expect({.mirostat = Mirostat{1}}, {{0, 4.0F / 9}, {1, 3.0F / 9}, {2, 2.0F / 9}});
  expect({.temperature = 0, .top_p = 0.5F}, {{0, 1}});
  expect({.temperature = 0, .typical_p = 0.5F}, {{1, 1}});
  // As a share of what top-k has left, 0.75 would keep only two.
  expect({.top_k = 3, .top_p = 0.75F}, {{0, 4.0F / 9}, {1, 3.0F / 9}, {2, 2.0F / 9}});
  // Where ai00 gives an empty answer, a top_k of 0 keeps all.
  expect({.top_k = 0}, {{0, 0.4F}, {1, 0.3F}, {2, 0.2F}, {3, 0.1F}});
}

TEST(TokenSampler, MirostatSteersTowardItsTargetBelowACeiling) {
  TokenSampler sampler({.mirostat = Mirostat{1, 0.1F}}, 1, 0);
  EXPECT_EQ(next_draw(sampler).sampler.most_surprise, 2);
  sampler.accept(1, 0.3F / 0.9F);
  EXPECT_NEAR(next_draw(sampler).sampler.most_surprise, 1.9415, 1e-4);
  for (int n = 0; n < 100; ++n) sampler.accept(0, 1);
  EXPECT_EQ(next_draw(sampler).sampler.most_surprise, 4);
}

TEST(TokenSampler, DecayingPenaltiesFollowAi00) {
  TokenSampler sampler({.penalties = {0.3F, 0.3F, kDecay}}, 1, 0);
  expect_near(adjustments_of(sampler), {});
  sampler.accept(7, 1);
  expect_near(adjustments_of(sampler), {{7, -0.3F}});
  sampler.accept(7, 1);
  expect_near(adjustments_of(sampler), {{7, -0.598962F}});
  sampler.accept(8, 1);
  expect_near(adjustments_of(sampler), {{7, -0.596890F}, {8, -0.3F}});

  TokenSampler chat({.penalties = {1, 2, 0.5F, {7, 8, 7}}}, 1, 0);
  expect_near(adjustments_of(chat), {{7, -(1 + 2 * 1.25F)}, {8, -(1 + 2 * 0.5F)}});
  chat.accept(8, 1);
  expect_near(adjustments_of(chat), {{7, -1.75F}, {8, -3}});
}

TEST(TokenSampler, OpenAiPenaltiesCountAppearancesAndJoinTheBias) {
  TokenSampler sampler({.penalties = {1, 0.25F, {}, {7, 7}}, .bias = {{8, 5}, {9, -2}}}, 1, 0);
  expect_near(adjustments_of(sampler), {{7, -1.5F}, {8, 5}, {9, -2}});
  for (const TokenId token : {8, 7, 3, 8, kNoToken}) sampler.accept(token, 1);
  expect_near(adjustments_of(sampler), {{3, -1.25F}, {7, -1.75F}, {8, 3.5F}, {9, -2}});

  TokenSampler plain({.penalties = {.history = {1}}}, 1, 0);
  plain.accept(2, 1);
  expect_near(adjustments_of(plain), {});
}

TEST(TokenSampler, FadedPenaltiesCostNothingButAreNotForgotten) {
  TokenSampler sampler({.penalties = {1, 3, 0.5F}, .bias = {{5, 2}}}, 1, 0);
  for (TokenId token = 0; token < 20000; ++token) sampler.accept(token, 1);
  sampler.accept(0, 1);
  const Shares amounts = adjustments_of(sampler);
  EXPECT_LT(amounts.size(), 32);
  EXPECT_EQ(amounts.at(0), -3);
  EXPECT_EQ(amounts.at(5), 2);
  EXPECT_EQ(amounts.at(19997), -0.125F);
}

TEST(TokenSampler, EachAnswerOfEachSeedHasItsOwnStream) {
  Random random(5);
  TokenSampler first({}, 5, 0);
  for (int n = 0; n < 3; ++n) EXPECT_EQ(next_draw(first).sampler.uniform, random.uniform());

  std::set<std::pair<float, float>> pairs;
  for (int n = 0; n < 64; ++n) {
    TokenSampler sampler({}, n / 8, n % 8);
    float last = next_draw(sampler).sampler.uniform;
    for (int draw = 0; draw < 8; ++draw) {
      const float next = next_draw(sampler).sampler.uniform;
      pairs.emplace(std::exchange(last, next), next);
    }
  }
  EXPECT_EQ(pairs.size(), 64 * 8);
}

TEST(TokenSampler, BadSettingsAreRefusedByName) {
  const std::vector<std::pair<Sampling, std::string_view>> cases{
      {{.penalties = {.presence = NAN}}, "presence"},
      {{.penalties = {.frequency = INFINITY}}, "frequency"},
      {{.penalties = {.decay = 1.5F}}, "decay"},
      {{.penalties = {.history = {2}}}, "history"},
      {{.bias = {{-1, 0}}}, "bias names token -1"},
      {{.bias = {{0, INFINITY}}}, "bias"},
      {{.bias = {{0, NAN}}}, "bias"},
      {{.bias = {{0, -INFINITY}, {1, -INFINITY}}}, "every token"},
      {{.temperature = -1}, "temperature"},
      {{.temperature = INFINITY}, "temperature"},
      {{.top_k = -1}, "top_k"},
      {{.top_p = -0.1F}, "top_p"},
      {{.top_p = NAN}, "top_p"},
      {{.typical_p = 2}, "typical_p"},
      {{.min_p = 1.1F}, "min_p"},
      {{.top_p = 0.5F, .typical_p = 0.5F}, "typical_p excludes top_p"},
      {{.mirostat = Mirostat{-1}}, "tau"},
      {{.mirostat = Mirostat{1, NAN}}, "rate"},
      {{.top_k = 5, .mirostat = Mirostat{}}, "mirostat excludes top_k"},
      {{.top_p = 0.5F, .mirostat = Mirostat{}}, "mirostat excludes top_p"},
      {{.typical_p = 0.5F, .mirostat = Mirostat{}}, "mirostat excludes typical_p"},
      {{.min_p = 0.5F, .mirostat = Mirostat{}}, "mirostat excludes min_p"}};
  for (const auto& bad : cases) {
    EXPECT_TRUE(fails_with([&] { check_sampling(bad.first, 2); }, ErrorCode::InvalidArgument,
                           {bad.second}));
  }
  EXPECT_NO_THROW(check_sampling(
      {.penalties = {-2, 2, 0, {1}}, .bias = {{0, -INFINITY}}, .temperature = 0, .top_p = 0}, 2));
}

}  // namespace
}  // namespace godwit::test
