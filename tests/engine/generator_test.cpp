#include "engine/generator.hpp"

#include <algorithm>

#include "base/mapped_file.hpp"
#include "engine/speed.hpp"
#include "runtime/pipelined_runtime.hpp"
#include "support/devices.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace godwit::test {
namespace {

RUN_ON_EVERY_DEVICE(Generating);

std::vector<TokenId> generate(const LoadedModel& model, std::span<const TokenId> prompt,
                              const GenerationSettings& settings) {
  PipelinedRuntime runtime(model, {});
  Generator generator(runtime, 0, prompt, settings);
  std::vector<TokenId> tokens;
  while (const auto token = generator.next()) tokens.push_back(*token);
  EXPECT_EQ(generator.next(), std::nullopt);
  return tokens;
}

TEST_P(Generating, GreedyFollowsTheOfficialPackage) {
  const auto path = source_path("tests/data/demo-golden.safetensors");
  const LoadedModel model =
      load_model(checkpoint_at(source_path("assets/demo.pth")), device(), {Precision::Fp32});
  const std::vector<float> expected = open_tensor_file(map_file(path)).view("greedy").to_floats();
  EXPECT_EQ(
      generate(model, Expected::from_golden(path).tokens, {.max_tokens = 64, .temperature = 0}),
      std::vector<TokenId>(expected.begin(), expected.end()));
}

TEST_P(Generating, EndsAtTheLengthOrTheStopTokenAndFollowsItsSeed) {
  const LoadedModel model = small_model(device());
  const std::vector<TokenId> prompt{1, 2, 3};
  GenerationSettings settings{.max_tokens = 30, .temperature = 2, .top_p = 1, .seed = 1};
  const std::vector<TokenId> whole = generate(model, prompt, settings);
  ASSERT_EQ(whole.size(), 30);
  for (const int length : {0, 1, 2, 3}) {
    settings.max_tokens = length;
    EXPECT_EQ(generate(model, prompt, settings),
              std::vector(whole.begin(), whole.begin() + length));
  }
  settings.max_tokens = 30;
  settings.stop_token = whole[9];
  EXPECT_EQ(generate(model, prompt, settings),
            std::vector(whole.begin(), std::ranges::find(whole, whole[9])));
  settings = {.max_tokens = 30, .temperature = 2, .top_p = 1, .seed = 2};
  EXPECT_NE(generate(model, prompt, settings), whole);
}

TEST_P(Generating, CanLeaveTheSlotWithExactlyThePromptAndTheText) {
  const LoadedModel model = small_model(device());
  const std::vector<TokenId> prompt{1, 2, 3};
  GenerationSettings settings{.max_tokens = 8, .temperature = 2, .top_p = 1, .seed = 1};
  const std::vector<TokenId> whole = generate(model, prompt, settings);
  settings.keep_state = true;
  for (const auto& [length, stop] :
       {std::pair{0, -1}, {1, -1}, {8, -1}, {8, whole[0]}, {8, whole[5]}}) {
    settings.max_tokens = length;
    settings.stop_token = stop;
    PipelinedRuntime runtime(model, {.slots = 2});
    Generator generator(runtime, 0, prompt, settings);
    std::vector<TokenId> seen = prompt;
    while (const auto token = generator.next()) seen.push_back(*token);
    EXPECT_EQ(generator.next(), std::nullopt);
    EXPECT_EQ(std::vector(seen.begin() + 3, seen.end()),
              std::vector(whole.begin(), std::find(whole.begin(), whole.begin() + length, stop)));
    run_all(runtime, {{sequence_of(1, seen)}});
    EXPECT_TRUE(all_near(runtime.read(0), runtime.read(1), on_cpu() ? 0 : 1e-3)) << length;
  }
}

TEST_P(Generating, ACellCountsWholeRounds) {
  const CellSpeed speed = measure_speed(small_model(device()), {3, 10}, 8, 0);
  EXPECT_EQ(speed.tokens, 30);
}

TEST(Cell, IsBatchByTokens) {
  EXPECT_EQ(Cell::parse("8X512").value().name(), "8x512");
  for (const char* text :
       {"", "8", "x", "0x1", "1x0", "-1x1", "1x1x1", "1.5x1", "99999x1", "1x99999999999"}) {
    EXPECT_FALSE(Cell::parse(text)) << text;
  }
}

}  // namespace
}  // namespace godwit::test
