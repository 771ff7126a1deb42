// Each rig stands for a process of its own, and writes all that it owes before it ends.

#include "engine/rig.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace godwit::test {
namespace {

namespace fs = std::filesystem;

class Sharing : public testing::Test {
 protected:
  /// Its answer is checked against a cold run's, bit for bit.
  std::int64_t skipped_by(const LanguageModel& model, Request request) {
    request.log_probs = 0;
    Rig rig(model, options);
    const Result result = rig.run(request);
    stats = rig.stats().shared;
    const Result cold = run_alone(model, request);
    for (std::size_t n = 0; n < cold.answers.size(); ++n) {
      EXPECT_EQ(ids_of(result.answers[n]), ids_of(cold.answers[n]));
      EXPECT_EQ(result.answers[n].tokens.back().log_prob, cold.answers[n].tokens.back().log_prob);
    }
    return result.outcome.usage.cached_tokens;
  }
  std::int64_t skipped_by(const Request& request) { return skipped_by(language, request); }
  [[nodiscard]] std::vector<fs::path> entries() const {
    return {fs::directory_iterator(folder.path()), fs::directory_iterator()};
  }

  TemporaryFolder folder;
  RigOptions options{.shared = {.address = folder.path().string(), .timeout_seconds = 100}};
  LanguageModel language = tiny_language();
  Tokens opening = prompt_of(40, 1);
  Request longer = greedy(opening + prompt_of(5, 2), 2);
  SharedCacheStats stats;
};

TEST_F(Sharing, AnotherEngineGoesOnFromAPromptOrFromItsAnswer) {
  for (const bool look_ahead : {false, true}) {
    options.look_ahead = look_ahead;
    options.host_snapshots = look_ahead ? 0 : 64;
    opening = prompt_of(40, look_ahead ? 3 : 4);
    const Tokens answer = ids_of(Rig(language, options).run(greedy(opening, 30)).answers[0]);
    EXPECT_EQ(skipped_by(greedy(opening + prompt_of(5, 2), 2)), 40);
    EXPECT_EQ(stats.hits, 1);
    Request several = greedy(opening + answer + prompt_of(5, 2), 2);
    several.n = 6;
    EXPECT_EQ(skipped_by(several), 69);  // Nothing has read an answer's last token.
  }
}

TEST_F(Sharing, AChatIsFoundBehindALongNewMessage) {
  Chat chat{{{Role::User, std::string(60, 'z')}}};
  Rig(language, options).run(greedy(chat, 2));
  chat.messages.push_back({Role::Assistant, "no"});
  chat.messages.push_back({Role::User, std::string(1500, 'y')});
  EXPECT_GT(skipped_by(greedy(chat, 2)), 60);
}

TEST_F(Sharing, TurnsTooShortToBeWrittenDoNotHideTheLastState) {
  options.shared.least_tokens = 500;
  const Tokens first = prompt_of(500, 1), second = first + prompt_of(490, 2);
  EXPECT_EQ(skipped_by(greedy(first, 1)), 0);
  EXPECT_EQ(skipped_by(greedy(second, 1)), 500);
  ASSERT_EQ(entries().size(), 1);
  EXPECT_EQ(skipped_by(greedy(second + prompt_of(1000, 3), 1)), 500);
}

TEST_F(Sharing, OnlyTheSameWeightsFromTheSameStateShare) {
  Rig(language, options).run(greedy(opening, 1));
  reference::Tensors tuned = tiny_tensors();
  tuned.at("blocks.1.att.key.weight").values[7] += 0.5F;
  const auto loaded = [&](const reference::Tensors& tensors, const LoadOptions& load) {
    LanguageModel other = language;
    other.model = load_model(checkpoint_of(tensors), one_cpu_thread(), load);
    return other;
  };
  EXPECT_EQ(skipped_by(loaded(tuned, {.precision = Precision::Fp32}), longer), 0);
  EXPECT_EQ(skipped_by(loaded(tiny_tensors(), {}), longer), 0);
  EXPECT_EQ(skipped_by(loaded(tiny_tensors(), {.quantisation = {.int8 = 1}}), longer), 0);

  const auto state = [&] {
    Request request = greedy(prompt_of(3, 9), 0);
    request.keep_state = true;
    return *run_alone(language, request).answers[0].end->state;
  };
  LanguageModel started = language;
  started.model.initial_state.assign(language.model.definition.program.state_size(), 0.25F);
  EXPECT_EQ(skipped_by(started, longer), 0);

  Request elsewhere = greedy(opening + prompt_of(1, 5), 1);
  elsewhere.state = state();
  EXPECT_EQ(skipped_by(elsewhere), 0);
  elsewhere.prompt = opening + prompt_of(1, 5) + prompt_of(4, 6);
  elsewhere.state = state();
  EXPECT_EQ(skipped_by(elsewhere), 41);
  EXPECT_EQ(skipped_by(loaded(tiny_tensors(), {.precision = Precision::Fp32}), longer), 40);
}

TEST_F(Sharing, APrivateOrShortPromptAndAnEnginesOwnHitLeaveTheStoreAlone) {
  Request secret = greedy(opening, 20);
  secret.use_cache = false;
  EXPECT_EQ(skipped_by(secret), 0);
  EXPECT_EQ(skipped_by(greedy(prompt_of(8, 1), 2)), 0);
  EXPECT_TRUE(entries().empty());
  Rig rig(language, options);
  rig.run(greedy(opening, 1));
  EXPECT_EQ(rig.run(longer).outcome.usage.cached_tokens, 40);
  EXPECT_EQ(rig.stats().shared.hits + rig.stats().shared.misses, 1);
}

TEST_F(Sharing, ADamagedEntryIsPassedOverAndReplaced) {
  Rig(language, options).run(greedy(prompt_of(40, 7), 1));
  const std::string anothers = read_file(entries().at(0));
  fs::remove(entries().at(0));
  Rig(language, options).run(greedy(opening, 1));
  const fs::path file = entries().at(0);
  const std::string sound = read_file(file);
  std::string flipped = sound;
  flipped[sound.size() / 2] ^= 1;
  for (const std::string& bad : {flipped, sound.substr(0, 99), sound + "x", anothers, {}}) {
    write_file(file, bad);
    options.shared.least_tokens = 39;
    EXPECT_EQ(skipped_by(greedy(opening + prompt_of(1, 8), 1)), 0);
    EXPECT_EQ(stats.damaged, 1);
    Rig(language, options).run(greedy(opening, 1));
    EXPECT_EQ(read_file(file), sound);
  }
}

TEST_F(Sharing, AFolderThatCannotBeWrittenIsReportedAndFailsNoRequest) {
  write_file(folder / "file", "");
  options.shared.address = (folder / "file/below").string();
  std::vector<std::string> remarks;
  options.shared.notify = [&](const std::string& remark) { remarks.push_back(remark); };
  EXPECT_EQ(skipped_by(greedy(opening, 40)), 0);
  ASSERT_EQ(remarks.size(), 1U);
  EXPECT_NE(remarks[0].find("Not a directory"), std::string::npos) << remarks[0];
}

TEST_F(Sharing, MoreRequestsThanSlotsAllGetTheirStates) {
  std::vector<Generation> streams;
  for (int n = 0; n < 12; ++n) Rig(language, options).run(greedy(prompt_of(40, n), 1));
  Rig rig(language, options);
  streams.reserve(12);
  for (int n = 0; n < 12; ++n) streams.push_back(rig.submit(greedy(prompt_of(40, n) + opening, 3)));
  streams[5].cancel();
  for (int n = 0; n < 12; ++n) {
    const Outcome outcome = streams[n].collect().outcome;
    EXPECT_TRUE(n == 5 || outcome.usage.cached_tokens == 40) << n;
  }
}

TEST_F(Sharing, NothingIsWrittenOfAStepThatFails) {
  int steps = 0;
  const auto give_up = [&](HookSite& site) {
    site.on_host({site.buffer("x")}, [&](auto) {
      if (++steps == 3) throw std::runtime_error("the hook gave up");
    });
  };
  LanguageModel failing = tiny_language({{HookPoint::PostFfn, 0, give_up}});
  failing.model.digest = language.model.digest;
  options.look_ahead = true;
  EXPECT_EQ(Rig(failing, options).submit(greedy(opening, 5)).collect().outcome.reason,
            FinishReason::Error);
  EXPECT_EQ(skipped_by(longer), 0);
}

TEST_F(Sharing, HooksAndATinyBudgetAreRefused) {
  Script script;
  EXPECT_TRUE(fails_with([&] { Rig(tiny_language({script.hook()}), options); },
                         ErrorCode::InvalidArgument, {"hooks"}));
  options.shared.bytes = 1000;
  EXPECT_TRUE(fails_with([&] { Rig(language, options); }, ErrorCode::InvalidArgument,
                         {"one state of this model takes"}));
}

RUN_ON_EVERY_DEVICE(SharingAcross);

TEST_P(SharingAcross, StatesCrossBetweenTheDeviceAndTheCpuInABusyBatch) {
  const TemporaryFolder folder;
  const RigOptions options{
      .slots = 8,
      .shared = {.address = folder.path().string(), .timeout_seconds = 100, .least_tokens = 16}};
  const LanguageModel here = tiny_language({}, device()), cpu = tiny_language();
  std::uint64_t seed = 0;
  for (const auto& [writer, reader] : {std::pair(&here, &cpu), {&cpu, &here}}) {
    std::vector<Request> later;
    {
      Rig rig(*writer, options);
      std::vector<Generation> streams;
      for (int n = 0; n < 8; ++n) {
        const Tokens prompt = prompt_of(30 + n, ++seed);
        streams.push_back(rig.submit(greedy(prompt, 4)));
        later.push_back(greedy(prompt + prompt_of(2, 99), 1));
        later.back().log_probs = 0;
      }
      for (Generation& stream : streams) stream.collect().check();
    }
    Rig rig(*reader, options);
    std::vector<Generation> streams;
    streams.reserve(later.size());
    for (const Request& request : later) streams.push_back(rig.submit(request));
    for (int n = 0; n < 8; ++n) {
      const Result result = streams[n].collect();
      EXPECT_EQ(result.outcome.usage.cached_tokens, 30 + n);
      EXPECT_NEAR(result.answers[0].tokens.at(0).log_prob,
                  run_alone(cpu, later[n]).answers[0].tokens[0].log_prob, 2e-4);
    }
  }
}

TEST(SharedEntries, HoldAnFp16StateInHalfTheRoom) {
  LoadedModel model = tiny_language().model;
  const std::size_t full = SharedEntries(model).bytes();
  for (StateSpec& part : model.definition.program.states) {
    if (part.head_size > 0) part.encoding = Encoding::F16;
  }
  const SharedEntries entries(model);
  EXPECT_LT(entries.bytes(), full * 0.55);
  State state(model.definition.program.state_size());
  for (std::size_t i = 0; i < state.size(); ++i) state[i] = static_cast<float>(i % 1999) / 64;
  const std::string key(64, 'a');
  std::string entry;
  entries.encode(key, state, entry);
  EXPECT_EQ(entries.decode(key, entry), state);
  state[3] = std::numeric_limits<float>::infinity();
  entries.encode(key, state, entry);
  EXPECT_FALSE(entries.decode(key, entry));
}

}  // namespace
}  // namespace godwit::test
