#include <gtest/gtest.h>

#include "base/quote.hpp"
#include "fuzz/json_mutator.hpp"
#include "fuzz/targets.hpp"
#include "model/saved_model.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace godwit::fuzz {

void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }

namespace {

class Replay : public testing::TestWithParam<Target> {};

// A seed that is refused would leave the fuzzer at the door.
TEST_P(Replay, AcceptsItsSeeds) {
  const Inputs seeds = GetParam().seeds();
  ASSERT_FALSE(seeds.empty());
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    const std::optional<Error> refusal = refusal_of(GetParam(), seeds[i]);
    EXPECT_FALSE(refusal) << "seed " << i << ", " << quote(seeds[i]) << ": " << refusal->what();
  }
}

TEST_P(Replay, RefusesChangedSeedsCleanly) {
  const Inputs seeds = GetParam().seeds();
  Random random(1);
  int refused = 0;
  for (const std::string& seed : seeds) {
    for (int round = 0; round < 10; ++round) {
      std::string changed = seed;
      changed[random.next() % seed.size()] = static_cast<char>(random.next());
      for (const std::string& input : {changed, seed.substr(0, random.next() % seed.size()),
                                       mutate_json(seed, seeds, random)}) {
        refused += refusal_of(GetParam(), input) ? 1 : 0;
      }
    }
  }
  EXPECT_GT(refused, 0);
}

// A model's sizes must agree across its tensors, so mutations hardly ever change them.
TEST(SavedModels, RunAtExtremeSizes) {
  const test::TemporaryFolder folder;
  for (const reference::Version version : test::kVersions) {
    for (const reference::Sizes& sizes :
         {reference::Sizes{1, 2, 1, 2, 1, 1, 1, 1, 1},
          reference::Sizes{2, 130, 1, 130, 1, 1, 1, 1, 1},
          reference::Sizes{700, 6, 2, 2, 700, 300, 300, 300, 300}}) {
      for (const Quantisation& quantisation : {Quantisation{}, Quantisation{.nf4 = kAllLayers}}) {
        save_model(test::checkpoint_of(reference::random_model(version, sizes, 1)),
                   folder / "model", {.quantisation = quantisation});
        EXPECT_NO_THROW(fuzz_saved(test::read_file(folder / "model"))) << sizes.width;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Fuzz, Replay, testing::ValuesIn(targets().begin(), targets().end()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace godwit::fuzz
