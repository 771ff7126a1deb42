// The parts of speculative decoding that need no model.

#include <numeric>

#include <gmock/gmock.h>

#include "engine/speculation/guess_plan.hpp"
#include "engine/speculation/lookup.hpp"
#include "support/models.hpp"

namespace godwit::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Tokens counting(TokenId first, TokenId end) {
  Tokens tokens(end - first);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

Tokens joined(std::initializer_list<Tokens> parts) {
  Tokens whole;
  for (const Tokens& part : parts) whole.insert(whole.end(), part.begin(), part.end());
  return whole;
}

/// The tokens of the answer that were not the look-up's first guess.
Tokens missed(const Tokens& prompt, const Tokens& answer, const IndexedText* prediction = nullptr) {
  LookupProposer lookup(prompt, prompt.size(), prediction);
  Tokens known = prompt, misses;
  for (const TokenId token : answer) {
    if (lookup.offer(known, 1).chances.empty() || lookup.propose(1)[0] != token)
      misses.push_back(token);
    known.push_back(token);
  }
  return misses;
}

TEST(Lookup, FindsItsPlaceAgainAfterAChangeAnInsertionAndADeletion) {
  const Tokens edited = joined({counting(0, 20),
                                {900},
                                counting(21, 40),
                                {901, 902},
                                counting(40, 60),
                                counting(70, 90),
                                counting(300, 320)});
  const Tokens original = counting(0, 400);
  // Near its last place one token is enough to find it. Elsewhere it takes two.
  EXPECT_THAT(missed(original, edited), ElementsAre(0, 1, 900, 21, 901, 902, 40, 70, 300, 301));
  const IndexedText prediction(original);
  EXPECT_THAT(missed({7, 8}, edited, &prediction),
              ElementsAre(900, 21, 901, 902, 40, 70, 300, 301));
  EXPECT_EQ(count_predicted(prediction, edited), edited.size() - 3);
  EXPECT_EQ(count_predicted(prediction, original), original.size());
  EXPECT_EQ(count_predicted(prediction, joined({original, original})), original.size());
  EXPECT_EQ(count_predicted(prediction, counting(500, 600)), 0);
}

TEST(Lookup, PrefersTheLongestMatchToTheLatest) {
  const Tokens tokens{1, 2, 3, 4, 50, 9, 3, 4, 60, 1, 2, 3, 4};
  LookupProposer lookup(tokens, 9, nullptr);
  ASSERT_EQ(lookup.offer(tokens, 2).chances.size(), 2);
  EXPECT_THAT(lookup.propose(2), ElementsAre(50, 9));
}

TEST(Lookup, ContinuesARepetitionButNotAPredictionPastItsEnd) {
  const Tokens tokens{5, 1, 2, 3, 1, 2};
  LookupProposer lookup(tokens, 1, nullptr);
  ASSERT_EQ(lookup.offer(tokens, 5).chances.size(), 5);
  EXPECT_THAT(lookup.propose(5), ElementsAre(3, 1, 2, 3, 1));

  const IndexedText prediction({1, 2, 3, 1, 2, 7});
  LookupProposer predicted(tokens, 1, &prediction);
  EXPECT_EQ(predicted.offer(tokens, 5).chances.size(), 1);
}

TEST(Lookup, LearnsWhatItsMatchesAreWorth) {
  const auto first_chance = [](const Tokens& tokens, std::size_t prompt) {
    LookupProposer lookup(tokens, prompt, nullptr);
    return lookup.offer(tokens, 1).chances.at(0);
  };
  const Tokens noise = random_tokens(3000, 12, 1);
  EXPECT_LT(first_chance(noise, 2800), 0.25);
  EXPECT_GT(first_chance(joined({noise, {noise.begin(), noise.begin() + 200}}), 3000), 0.99);
}

/// Steps whose seconds are 1 + `per_row` for each further row.
StepCosts linear_costs(double per_row, int sequences = 1, double draft = 0) {
  StepCosts costs({.draft = draft});
  for (int i = 0; i < 3; ++i) {
    costs.add_decode(sequences, 1 + per_row * (sequences - 1));
    for (const int rows : {2, 4, 8, 16, 32, 48, 64})
      costs.add_verify(0, rows, 1 + per_row * (rows - 1));
  }
  return costs;
}

Offer steady(float chance, bool runs_draft = false) {
  return {std::vector(31, chance), runs_draft};
}

GuessPlan plan_one(const Decoder& decoder, const StepCosts& costs) {
  const std::vector<GuessPlan> plans = plan_guesses({&decoder, 1}, costs, {64, 1});
  return plans.empty() ? GuessPlan{} : plans[0];
}

TEST(GuessPlan, TheLengthFollowsTheAcceptanceAndTheCosts) {
  const StepCosts cheap = linear_costs(0.03), dear = linear_costs(0.3);
  EXPECT_EQ(plan_one({1, {steady(0.995F)}}, cheap).guesses, 31);
  EXPECT_EQ(plan_one({1, {steady(0.8F)}}, cheap).guesses, 7);
  EXPECT_EQ(plan_one({1, {steady(0.8F, true)}}, linear_costs(0.03, 1, 0.3)).guesses, 3);
  EXPECT_EQ(plan_one({1, {steady(0.1F)}}, cheap).guesses, 0);
  EXPECT_EQ(plan_one({1, {steady(0.5F)}}, dear).guesses, 0);
  EXPECT_EQ(plan_one({1, {steady(0.995F)}}, linear_costs(1)).guesses, 0);
  EXPECT_EQ(plan_one({1, {steady(0.995F)}}, StepCosts({})).guesses, 0);
}

TEST(GuessPlan, TakesTheOfferThatSavesTheMostTime) {
  EXPECT_EQ(
      plan_one({1, {steady(0.5F), steady(0.8F, true), {}}}, linear_costs(0.03, 1, 0.05)).offer, 1);
  EXPECT_EQ(plan_one({1, {steady(0.7F), steady(0.8F, true), {}}}, linear_costs(0.03, 1, 0.4)).offer,
            0);
}

TEST(GuessPlan, TheBackupAdvancesOnlyIfARejectionIsLikely) {
  const StepCosts costs = linear_costs(0.03);
  EXPECT_TRUE(plan_one({5, {steady(0.7F)}}, costs).advances_backup);
  EXPECT_FALSE(plan_one({12, {steady(0.999F)}}, costs).advances_backup);
}

TEST(GuessPlan, RowsGoToTheLikeliestGuessesWithinTheLimits) {
  const std::array<Decoder, 4> decoders{
      {{1, {steady(0.9F)}}, {1, {}}, {1, {steady(0.99F)}}, {1, {steady(0.98F)}}}};
  const StepCosts costs = linear_costs(0.01, 4);
  const std::vector<GuessPlan> plans = plan_guesses(decoders, costs, {24, 2});
  ASSERT_EQ(plans.size(), 4);
  EXPECT_EQ(plans[0].guesses + plans[1].guesses, 0);
  EXPECT_GT(plans[2].guesses, plans[3].guesses);
  EXPECT_EQ(plans[2].guesses + plans[3].guesses, 20);
  EXPECT_THAT(plan_guesses(decoders, costs, {4, 2}), IsEmpty());
  EXPECT_THAT(plan_guesses(decoders, costs, {24, 0}), IsEmpty());
}

TEST(StepCosts, IgnoresInterruptionsAndTriesADearSizeAgain) {
  StepCosts costs({1.5});
  for (const double seconds : {9, 1, 1, 7, 1}) costs.add_decode(1, seconds);
  EXPECT_EQ(costs.decode(1), 1);
  EXPECT_DOUBLE_EQ(costs.verify(1, 0, 4), 2.25);
  for (int i = 0; i < 3; ++i) costs.add_verify(0, 4, 20);
  EXPECT_DOUBLE_EQ(costs.verify(1, 0, 8), 30);
  for (int i = 0; i < 3000; ++i) costs.add_decode(1, 1);
  EXPECT_DOUBLE_EQ(costs.verify(1, 0, 4), 2.25);
}

}  // namespace
}  // namespace godwit::test
