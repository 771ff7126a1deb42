// A prefix that has been read twice is not read again while it fits the cache. All is in the World
// vocabulary, where a question is a few tokens.

#include "base/random.hpp"
#include "engine/rig.hpp"
#include "engine/snapshot_plan.hpp"
#include "support/files.hpp"

namespace godwit::test {
namespace {

class SharedPrefixes : public testing::TestWithParam<bool> {
 protected:
  int between(int least, int most) {
    return least + static_cast<int>(random.next() % (most - least + 1));
  }
  /// As often a few as dozens or hundreds.
  int any_length() { return between(1, std::array{4, 20, 80, 300}.at(between(0, 3))); }

  std::string words(int count) {
    constexpr std::array kWords{" the",  " bird",  " flies", " over", " water", " and",
                                " sea.", " wind,", " 2024",  "你好",  " naïve", "\nThen"};
    std::string text;
    for (int i = 0; i < count; ++i) text += kWords.at(between(0, kWords.size() - 1));
    return text;
  }
  /// No two begin alike.
  std::string text(int count) {
    const std::string_view first = world_tokenizer()->piece(next_word++);
    return std::string(first) + words(count - 1);
  }
  static std::int64_t length(std::string_view text) {
    return std::ssize(world_tokenizer()->encode(text));
  }
  static Request asking(Prompt prompt) {
    Request request = greedy(std::move(prompt), 2);
    request.log_probs = 0;
    return request;
  }

  /// Also checks that the cache keeps to its budget, and changes no bit of the answer.
  Usage run(Rig& rig, Prompt prompt) {
    Request request = asking(std::move(prompt));
    const Result result = rig.run(request);
    request.use_cache = false;
    const Result cold = uncached.run(request);
    EXPECT_EQ(ids_of(result.answers[0]), ids_of(cold.answers[0]));
    EXPECT_EQ(result.answers[0].tokens.back().log_prob, cold.answers[0].tokens.back().log_prob);
    EXPECT_LE(rig.stats().device_cache_bytes, rig.stats().device_cache_budget);
    EXPECT_LE(rig.stats().host_cache_bytes, rig.stats().host_cache_budget);
    return result.outcome.usage;
  }
  std::int64_t cached(Rig& rig, Prompt prompt) { return run(rig, std::move(prompt)).cached_tokens; }

  Random random{17};
  TokenId next_word = 45000;  // From here on, the pieces are a space and a word.
  LanguageModel language = world_language();
  RigOptions options{.chunk_size = 128, .device_snapshots = 4, .look_ahead = GetParam()};
  Rig uncached{language, {.chunk_size = 256, .host_snapshots = 0}};
};

INSTANTIATE_TEST_SUITE_P(LookingAhead, SharedPrefixes, testing::Bool());

TEST_P(SharedPrefixes, FromTheSecondCallOnlyTheLastMessageIsRead) {
  Rig rig(language, options);
  for (int round = 0; round < 24; ++round) {
    Chat chat{{{round % 2 == 0 ? Role::System : Role::User, text(any_length())}}};
    for (int more = between(0, 3); more > 0; --more)
      chat.messages.push_back({more % 2 == 0 ? Role::User : Role::Assistant, text(any_length())});
    chat.messages.emplace_back().role = Role::User;
    for (int call = 0; call < 3; ++call) {
      const std::string question = text(any_length());
      chat.messages.back().content = question;
      const Usage usage = run(rig, chat);
      if (call == 0) continue;
      EXPECT_LE(usage.prompt_tokens - usage.cached_tokens,
                length("User:" + question + "\n\nAssistant:"))
          << "round " << round << ", call " << call;
    }
  }
}

TEST_P(SharedPrefixes, ADocumentIsFoundThoughSeveralMessagesAfterItChange) {
  Rig rig(language, options);
  const std::string document = text(100);
  const auto chat = [&] {
    return Chat{{{Role::System, "Be brief."},
                 {Role::User, document},
                 {Role::Assistant, text(2)},
                 {Role::User, text(2)},
                 {Role::System, "Answer in English."}}};
  };
  run(rig, chat());
  EXPECT_EQ(cached(rig, chat()), length("System: Be brief.\n\nUser:" + document + "\n\n"));
}

TEST_P(SharedPrefixes, FromTheThirdCallAnyCommonPrefixIsSkipped) {
  Rig rig(language, options);
  for (int round = 0; round < 16; ++round) {
    // Several documents in turn, each in its own form.
    const std::array documents{text(any_length()), text(any_length()), text(any_length())};
    for (int call = 0; call < 4; ++call) {
      const auto [plain, tokens, chat] =
          std::array{cached(rig, documents[0] + text(any_length())),
                     cached(rig, world_tokenizer()->encode(documents[1] + text(any_length()))),
                     cached(rig, Chat{{{Role::User, documents[2] + text(any_length())}}})};
      if (call < 2) continue;
      EXPECT_EQ(plain, length(documents[0])) << "round " << round;
      EXPECT_EQ(tokens, length(documents[1])) << "round " << round;
      EXPECT_EQ(chat, length("User:" + documents[2])) << "round " << round;
    }
  }
}

TEST_P(SharedPrefixes, PromptsMayPartAtAnyToken) {
  constexpr int kLength = 24;
  Rig rig(language, options);
  for (int common = 1; common < kLength; ++common) {
    Tokens prompt = world_tokenizer()->encode(text(kLength));
    for (int call = 0; call < 3; ++call) {
      prompt[common] = next_word++;
      EXPECT_EQ(cached(rig, prompt), call < 2 ? 0 : common);
    }
  }
}

TEST_P(SharedPrefixes, AThirdQuestionMayLackTheWordsThatTwoBeganWith) {
  Rig rig(language, options);
  for (const char* end : {" end.", " end.\n\n", "结束。"}) {
    const std::string document = text(200) + end;
    run(rig, document + " What is a piano?");
    run(rig, document + " What is a cat?");
    EXPECT_GE(cached(rig, document + " Why?"), length(document) - 1) << end;
  }
  // With no sentences to go by, little is read again.
  const Tokens document = random_tokens(300, 200, 1), opening(10, 50000);
  run(rig, document + opening + Tokens{1});
  run(rig, document + opening + Tokens{2});
  EXPECT_GT(cached(rig, document + Tokens{3}), 300 - kSnapshotGrid - 16);
  EXPECT_EQ(cached(rig, document + Tokens{4}), 300);
}

TEST_P(SharedPrefixes, ACacheOfTwoSnapshotsKeepsTheSharedOne) {
  Rig rig(language, {.chunk_size = 128, .host_snapshots = 2, .look_ahead = GetParam()});
  const Message system{Role::System, text(100)};
  for (int call = 0; call < 6; ++call) {
    const std::int64_t skipped = cached(rig, Chat{{system, {Role::User, text(3)}}});
    if (call >= 2) {
      EXPECT_EQ(skipped, length("System:" + system.content + "\n\nUser:"));
    }
  }
}

TEST_P(SharedPrefixes, APromptThatIsStillBeingReadCountsAsTheFirstCall) {
  Gate gate;
  Rig rig(world_language({gate.hook()}), options);
  const std::string document = text(50);
  Generation first = rig.submit(asking(document + text(2000)));
  gate.pass(1);
  Generation second = rig.submit(asking(document + text(3)));
  gate.open();
  first.collect().check();
  second.collect().check();
  EXPECT_EQ(cached(rig, document + text(3)), length(document));
}

TEST_P(SharedPrefixes, AnotherProcessFindsThePrefixInTheSharedCache) {
  const TemporaryFolder folder;
  options.shared = {.address = folder.path().string(), .timeout_seconds = 100};
  const auto in_a_new_process = [&](const std::vector<Prompt>& prompts) {
    Rig rig(language, options);
    std::int64_t last = 0;
    for (const Prompt& prompt : prompts) last = cached(rig, prompt);
    return last;
  };
  for (int round = 0; round < 6; ++round) {
    const Message system{Role::System, text(20 + any_length())};
    const auto chat = [&] { return Chat{{system, {Role::User, text(any_length())}}}; };
    in_a_new_process({chat()});
    EXPECT_EQ(in_a_new_process({chat()}), length("System:" + system.content + "\n\n"));

    const std::string document = text(100 + any_length());
    in_a_new_process({document + text(any_length()), document + text(any_length())});
    EXPECT_EQ(in_a_new_process({document + text(any_length())}), length(document));
    // Far from a prompt's end, only the grid is searched.
    EXPECT_GT(in_a_new_process({document + text(1200)}), length(document) - kSnapshotGrid - 16);
  }
}

TEST(SnapshotPlan, ALongChatGetsFewSnapshots) {
  const Tokens prompt(100000, 45000);
  std::vector<std::size_t> boundaries;
  for (std::size_t end = 100; end < prompt.size(); end += 100) boundaries.push_back(end);
  EXPECT_EQ(plan_snapshots({prompt, boundaries}, *world_tokenizer()).size(), 6);
  EXPECT_EQ(plan_snapshots({prompt, boundaries, 99800, 99800}, *world_tokenizer()),
            std::set<std::size_t>{99900});
}

}  // namespace
}  // namespace godwit::test
