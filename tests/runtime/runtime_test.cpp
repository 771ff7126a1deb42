#include <algorithm>
#include <cmath>

#include "backend/cpu/device.hpp"
#include "base/random.hpp"
#include "runtime/pipelined_runtime.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/models.hpp"
#include "support/property.hpp"

namespace godwit::test {
namespace {

RUN_ON_EVERY_DEVICE(Runtimes);

constexpr int kVocabulary = kSmallSizes.vocab;
constexpr double kLimit = 2e-4;

std::vector<float> run_one(Runtime& runtime, SlotInput sequence) {
  return run_all(runtime, {{std::move(sequence)}}).front();
}

TEST_P(Runtimes, LastGivesOneRowInTheStepThatEndsThePrompt) {
  Runtime runtime(small_model(device()), {3, 8});
  const std::vector<TokenId> tokens = random_tokens(20, kVocabulary, 1);
  const std::vector<float> full = run_one(runtime, sequence_of(0, tokens));

  Input input{{sequence_of(1, tokens, Outputs::Last), sequence_of(2, tokens, Outputs::None)}};
  std::vector<std::vector<int>> steps;
  while (!input.exhausted()) {
    const StepOutput output = runtime.infer(input);
    const auto& entries = output.entries;
    steps.push_back({entries[0].consumed, entries[0].rows, entries[1].consumed, entries[1].rows});
    if (entries[0].rows > 0) {
      EXPECT_TRUE(all_near(output.scores(0), std::span(full).last(kVocabulary), kLimit));
    }
  }
  EXPECT_EQ(steps, (std::vector<std::vector<int>>{
                       {8, 0, 0, 0}, {8, 0, 0, 0}, {4, 1, 4, 0}, {0, 0, 8, 0}, {0, 0, 8, 0}}));
  EXPECT_TRUE(all_near(runtime.read(2), runtime.read(0), kLimit));
  EXPECT_EQ(runtime.infer(input).entries[0].consumed, 0);
}

TEST_P(Runtimes, AnEmbeddingStandsForItsToken) {
  const std::vector<double> table = reference::random_rwkv7(kSmallSizes, 1).at("emb.weight").values;
  Runtime runtime(small_model(device()), {2, 5});
  const std::vector<TokenId> tokens = random_tokens(12, kVocabulary, 1);
  SlotInput mixed = sequence_of(1, tokens);
  for (const int i : {0, 3, 4, 5, 7, 11}) {
    const auto row = table.begin() + std::ptrdiff_t{tokens[i]} * kSmallSizes.width;
    mixed.tokens[i] = std::make_shared<const std::vector<float>>(row, row + kSmallSizes.width);
  }
  EXPECT_EQ(run_one(runtime, mixed), run_one(runtime, sequence_of(0, tokens)));
}

TEST_P(Runtimes, StatesAreValues) {
  const LoadedModel model = small_model(device());
  PipelinedRuntime runtime(model, {4, 16});
  const std::vector<TokenId> head = random_tokens(30, kVocabulary, 1);
  const std::vector<TokenId> tail = random_tokens(5, kVocabulary, 2);
  const State blank = runtime.read(1);
  const std::vector<float> cold = run_one(runtime, sequence_of(1, tail));

  // Nothing waits for these steps but the calls on slots.
  for (Input input{{sequence_of(0, head, Outputs::None)}}; !input.exhausted();)
    runtime.submit(input);
  runtime.copy(0, 2);
  const State saved = runtime.read(0);
  runtime.load(3, saved);
  const std::vector<float> continued = run_one(runtime, sequence_of(0, tail));
  EXPECT_EQ(runtime.read(2), saved);
  EXPECT_EQ(run_one(runtime, sequence_of(2, tail)), continued);
  EXPECT_EQ(run_one(runtime, sequence_of(3, tail)), continued);
  EXPECT_FALSE(all_near(continued, cold, 0.1));

  Runtime elsewhere(small_model(cpu::open({})), {});
  elsewhere.load(0, saved);
  EXPECT_TRUE(all_near(run_one(elsewhere, sequence_of(0, tail)), continued, kLimit));

  runtime.init(0);
  EXPECT_EQ(runtime.read(0), blank);
  EXPECT_EQ(run_one(runtime, sequence_of(0, tail)), cold);
}

TEST_P(Runtimes, AForkKeepsTheLastSampledToken) {
  Runtime runtime(small_model(device()), {3, 16});
  Input input{{{0, {1, 2, 3}, Outputs::Last, Sampler{}}}};
  const TokenId token = runtime.infer(input).entries[0].token.value();
  runtime.copy(0, 1);
  runtime.copy(0, 2);
  EXPECT_EQ(run_one(runtime, {1, {LastSampled{}, 5}}), run_one(runtime, {2, {token, 5}}));
}

struct Transcript {
  std::vector<TokenId> tokens;
  std::vector<float> scores;
};

/// Sequences that join at different times and then sample. With `on_device`, tokens are fed back
/// without being read, and no output is read until the end.
Transcript converse(Runtime& runtime, bool on_device) {
  Input input;
  for (int slot = 0; slot < runtime.capacity().slots; ++slot) {
    input.sequences.push_back(
        sequence_of(slot, random_tokens(1 + slot * 9, kVocabulary, slot), Outputs::Last));
  }
  Random random(5);
  std::vector<PendingStep> pending;
  std::vector<StepOutput> outputs;
  for (int step = 0; step < 40; ++step) {
    for (SlotInput& sequence : input.sequences)
      sequence.sampler = Sampler{1.5F, 0.9F, 30, random.uniform()};
    if (on_device) {
      pending.push_back(runtime.submit(input));
    } else {
      outputs.push_back(runtime.infer(input));
    }
    for (SlotInput& sequence : input.sequences) {
      if (!sequence.tokens.empty()) continue;
      sequence.tokens.push_back(on_device ? Token(LastSampled{})
                                          : *outputs.back().entries[sequence.slot].token);
    }
  }
  for (PendingStep& step : pending) outputs.push_back(std::move(step).get());

  Transcript transcript;
  for (const StepOutput& output : outputs) {
    transcript.scores.insert(transcript.scores.end(), output.all_scores.begin(),
                             output.all_scores.end());
    for (const StepOutput::Entry& entry : output.entries) {
      if (entry.token) transcript.tokens.push_back(*entry.token);
    }
  }
  return transcript;
}

TEST_P(Runtimes, PipeliningChangesNoResult) {
  for (const Precision precision : {Precision::Fp32, Precision::Fp16}) {
    const LoadedModel model = small_model(device(), precision);
    Runtime simple(model, {11, 24});
    PipelinedRuntime pipelined(model, {11, 24});
    const Transcript expected = converse(simple, false);
    const Transcript actual = converse(pipelined, true);
    EXPECT_GT(expected.tokens.size(), 300);
    EXPECT_EQ(actual.tokens, expected.tokens);
    EXPECT_TRUE(all_near(actual.scores, expected.scores, 0));
    EXPECT_TRUE(all_near(pipelined.read(10), simple.read(10), 0));
  }
}

TEST_P(Runtimes, AThousandSlotsStayApartAndPaddingTouchesNone) {
  constexpr int kSlots = 1024;
  constexpr int kKinds = 7;
  for (const Precision precision : {Precision::Fp32, Precision::Fp16}) {
    const LoadedModel model = small_model(device(), precision);
    Runtime runtime(model, {kSlots, 4096});
    const auto prompt = [](int slot) {
      return random_tokens(1 + slot % kKinds, kVocabulary, slot % kKinds);
    };
    Input input;
    for (int slot = kSlots - 1; slot > 0; --slot)
      input.sequences.push_back(sequence_of(slot, prompt(slot), Outputs::None));
    run_all(runtime, input);
    for (SlotInput& sequence : input.sequences) sequence = {sequence.slot, {9}};
    const auto rows = run_all(runtime, input);
    EXPECT_EQ(runtime.read(0), State(runtime.program().state_size()));

    for (int kind = 0; kind < kKinds; ++kind) {
      runtime.init(0);
      run_one(runtime, sequence_of(0, prompt(kind), Outputs::None));
      const std::vector<float> alone = run_one(runtime, {0, {9}});
      for (std::size_t i = 0; i < rows.size(); ++i) {
        if (input.sequences[i].slot % kKinds != kind) continue;
        ASSERT_TRUE(all_near(rows[i], alone, Tolerance::of(precision).logits))
            << input.sequences[i].slot;
      }
    }
  }
}

TEST_P(Runtimes, ASequenceThatOverflowsHarmsNoOther) {
  for (const Precision precision : {Precision::Fp32, Precision::Fp16}) {
    Runtime runtime(small_model(device(), precision), {2, 16});
    const std::vector<float> alone = run_one(runtime, {0, {4, 5}});
    runtime.init(0);
    runtime.load(1, State(runtime.program().state_size(), 3e38F));
    Input input{{{1, {1}, Outputs::Last, Sampler{}}, {0, {4, 5}}}};
    const StepOutput output = runtime.infer(input);
    EXPECT_EQ(output.entries[0].token, kNoToken);
    EXPECT_TRUE(all_near(output.scores(1), alone, Tolerance::of(precision).logits));
    run_one(runtime, {1, {LastSampled{}}});
    runtime.init(1);
    EXPECT_EQ(run_one(runtime, {1, {4, 5}}), alone);
  }
}

TEST(CpuRuntime, IsBitIdenticalForAnyBatchingChunkingAndThreads) {
  const Checkpoint checkpoint =
      checkpoint_of(reference::random_rwkv7({37, 100, 2, 20, 150, 5, 9, 3, 17}, 1));
  const std::vector<TokenId> tokens = random_tokens(150, 37, 1);
  for (const std::string& instruction_set : cpu::instruction_sets()) {
    for (const LoadOptions& options : {LoadOptions{Precision::Fp32}, LoadOptions{Precision::Fp16},
                                       LoadOptions{.quantisation = {.int8 = 2, .nf4 = 1}}}) {
      Runtime alone(load_model(checkpoint, cpu::open({1, instruction_set}), options), {1, 1});
      const std::vector<float> expected = run_one(alone, sequence_of(0, tokens));
      EXPECT_TRUE(holds(
          [&] {
            const auto draw = [](int end) {
              return *rc::gen::resize(100, rc::gen::inRange(1, end));
            };
            const Capacity capacity{draw(6), draw(300)};
            Runtime runtime(load_model(checkpoint, cpu::open({draw(5), instruction_set}), options),
                            capacity);
            Input input;
            for (int slot = 0; slot < capacity.slots; ++slot) {
              input.sequences.push_back(sequence_of(slot, std::span(tokens).first(draw(151))));
            }
            for (const std::vector<float>& rows : run_all(runtime, input)) {
              RC_ASSERT(!rows.empty() && std::equal(rows.begin(), rows.end(), expected.begin()));
            }
          },
          8));
    }
  }
}

TEST(RuntimeInput, WhatIsRefusedChangesNothing) {
  Runtime runtime(small_model(cpu::open({})), {2, 16});
  const auto embedding = [](int size, float value) {
    return std::make_shared<const std::vector<float>>(size, value);
  };
  const std::vector<std::pair<SlotInput, std::string>> cases{
      {{1, {1, kVocabulary}}, "token id 100 is out of range"},
      {{1, {-1}}, "token id -1"},
      {{2, {1}}, "slot 2 is out of range"},
      {{0, {1}}, "two sequences"},
      {{1, {LastSampled{}}}, "has none"},
      {{1, {embedding(3, 0)}}, "has 3 values"},
      {{1, {embedding(128, NAN)}}, "NaN"},
      {{1, {Embedding{}}}, "has 0 values"},
      {{1, {1}, Outputs::None, Sampler{}}, "no logits"},
      {{1, {1}, Outputs::Last, Sampler{NAN}}, "temperature"},
      {{1, {1}, Outputs::Last, Sampler{1, 1, 0, 1}}, "random number"},
  };
  for (const auto& [bad, cause] : cases) {
    Input input{{{0, {1, 2}}, bad}};
    EXPECT_TRUE(
        fails_with([&] { return runtime.infer(input); }, ErrorCode::InvalidArgument, {cause}));
    EXPECT_EQ(input.sequences[0].tokens.size(), 2);
  }
  EXPECT_TRUE(fails_with([&] { runtime.load(0, State(5)); }, ErrorCode::InvalidArgument,
                         {"has 5 values", "16896"}));
  EXPECT_TRUE(
      fails_with([&] { runtime.load(0, State(16896, NAN)); }, ErrorCode::InvalidArgument, {"NaN"}));
  EXPECT_TRUE(fails_with([&] { runtime.copy(0, -1); }, ErrorCode::InvalidArgument, {"slot -1"}));
  EXPECT_EQ(runtime.read(0), State(16896));
}

}  // namespace
}  // namespace godwit::test
