#include <future>
#include <set>
#include <thread>

#include "godwit/jobs/text.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace godwit::jobs {
namespace {

using test::fails_with;
using Messages = std::vector<Message>;

const EngineOptions kNoCache{.max_batch = 4, .device_cache_bytes = 0, .host_cache_bytes = 0};
const TextSettings kGreedy{.sampling = {.temperature = 0}, .max_tokens = 24};
/// Neither end-of-text nor a newline can come.
const TextSettings kEndless{.sampling = {.bias = {{0, -1000.0F}, {'\n', -1000.0F}}, .seed = 1},
                            .max_tokens = 1 << 30};

const Model& exact_demo() {
  static const Model model("demo", {.device = "cpu", .threads = 1, .precision = Precision::Fp32});
  return model;
}

EngineStats stats_of(const TextJobs& text) {
  return text.model().submit([](const Engine& engine) { return engine.stats(); });
}

class TextJobsTest : public testing::Test {
 protected:
  Finished<std::string> run(const auto& input, const TextSettings& settings = kGreedy) {
    return text.infer(input, settings).run(CollectText());
  }

  TextJobs text = text_jobs(Engine(exact_demo(), kNoCache), {.buffered_items = 4});
};

TEST_F(TextJobsTest, AGrammarHoldsEveryKindOfTask) {
  TextSettings settings = kGreedy;
  settings.grammar = Grammar::regex("x{3}");
  const Conversation conversation;
  EXPECT_EQ(run("A computer is", settings).get(), "xxx");
  EXPECT_EQ(run(Messages{{Role::User, "Why?"}}, settings).get(), "xxx");
  for (int turn = 0; turn < 2; ++turn)
    EXPECT_EQ(run(conversation.say("Why?"), settings).get(), "xxx");

  settings.grammar = Grammar::regex("(");
  EXPECT_EQ(run(conversation.say("How?"), settings).outcome().reason, FinishReason::Error);
  EXPECT_EQ(conversation.messages().size(), 4U);
}

TEST_F(TextJobsTest, APromptIsContinuedAndTheEndCarriesReasonUsageAndTimings) {
  auto result = run("A computer is");
  EXPECT_EQ(result.get(), " a machine for performin");
  const Outcome& outcome = result.outcome();
  EXPECT_EQ(outcome.reason, FinishReason::Length);
  EXPECT_EQ(outcome.usage.prompt_tokens, 13);
  EXPECT_EQ(outcome.usage.generated_tokens, 24);
  EXPECT_GT(std::min({outcome.timings.queued, outcome.timings.prompt, outcome.timings.generation}),
            0);

  result = run("A computer is", {.sampling = {.temperature = 0}, .stop = {" for"}});
  EXPECT_EQ(result.get(), " a machine");
  EXPECT_EQ(result.outcome().reason, FinishReason::Stop);
}

TEST_F(TextJobsTest, ABadJobFailsAloneWithTheCause) {
  const auto fails = [&](auto job, std::string_view cause) {
    return fails_with([&] { job.run().check(); }, ErrorCode::InvalidArgument, {cause});
  };
  EXPECT_TRUE(fails(text.infer("x", TextSettings{.sampling = {.top_p = 2}}), "top_p"));
  EXPECT_TRUE(fails(text.infer("x", TextSettings{.reasoning = Reasoning::On}), "raw prompt"));
  EXPECT_TRUE(fails(text.infer(Messages()), "no messages"));
  EXPECT_TRUE(fails(text.infer("x").with_devices({"cuda:7"}), "the model is on cpu"));
  EXPECT_EQ(text.infer("x", kGreedy).with_devices({"cuda", "cpu"}).run().outcome().reason,
            FinishReason::Length);
}

TEST_F(TextJobsTest, AStateAffectsItsOwnJobAlone) {
  const Result read = Engine(exact_demo(), kNoCache)
                          .run({.prompt = "A computer", .max_tokens = 0, .keep_state = true});
  auto with =
      text.infer(" is", kGreedy).with_state(*read.answers[0].end->state).spawn(CollectText());
  auto without = text.infer(" is", kGreedy).spawn(CollectText());
  EXPECT_EQ(with.result().get(), run("A computer is").get());
  EXPECT_NE(without.result().get(), with.result().get());
}

TEST_F(TextJobsTest, UnreadJobsStallNoOtherAndACancelFreesTheirSlots) {
  std::vector<Stream<Piece>> unread;
  for (int i = 0; i < 3; ++i) {
    unread.push_back(text.infer("A river", kEndless).spawn());
    ASSERT_TRUE(unread.back().next());
  }
  EXPECT_EQ(text.infer("A computer is", kGreedy).spawn(CollectText()).result().get().size(), 24U);
  for (const Stream<Piece>& stream : unread) {
    stream.cancel();
    const Outcome outcome = stream.join();
    EXPECT_EQ(outcome.reason, FinishReason::Cancelled);
    EXPECT_GT(outcome.usage.generated_tokens, 0);
  }
  const Engine engine = std::move(text).into_model();
  EXPECT_EQ(engine.stats().running, 0);
}

TEST_F(TextJobsTest, ACancelStopsTheReadingOfAPrompt) {
  constexpr int kLength = 300'000;
  const Handle job = text.infer(std::string(kLength, 'a')).spawn();
  while (stats_of(text).read_tokens == 0) std::this_thread::yield();
  job.cancel();
  EXPECT_EQ(job.join().reason, FinishReason::Cancelled);
  EXPECT_LT(stats_of(text).read_tokens, kLength);
}

TEST(TextJobs, AThousandAtOnceAreBatchedOnTwoWorkers) {
  constexpr int kJobs = 1000, kTokens = 4, kKinds = 10;
  // The first step waits until all are in the engine, so no timing decides what is batched.
  std::promise<void> all_submitted;
  const auto hold = [gate = all_submitted.get_future().share()](HookSite& site) {
    site.on_host({site.buffer("x")}, [gate](std::span<const HostRows>) { gate.wait(); });
  };
  const Model model("demo", {.device = "cpu",
                             .threads = 1,
                             .precision = Precision::Fp32,
                             .hooks = {{HookPoint::PostFfn, 0, hold}}});
  const TextJobs text =
      text_jobs(Engine(model, {.max_batch = 250, .device_cache_bytes = 0, .host_cache_bytes = 0}),
                {.workers = 2});

  struct Listener : CollectText {
    std::pair<std::string, std::thread::id> on_finished(const Outcome& outcome) {
      return {CollectText::on_finished(outcome), std::this_thread::get_id()};
    }
  };
  const auto task = [](int i) {
    return TextTask{
        std::string(1, static_cast<char>('A' + i % kKinds)),
        {.sampling = {.bias = {{0, -1000.0F}}, .seed = i % kKinds}, .max_tokens = kTokens}};
  };
  std::vector<Listening<std::pair<std::string, std::thread::id>>> jobs;
  jobs.reserve(kJobs);
  for (int i = 0; i < kJobs; ++i) jobs.push_back(text.infer(task(i)).spawn(Listener()));
  for (EngineStats stats; stats.queued + stats.running < kJobs; stats = stats_of(text))
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  all_submitted.set_value();

  std::set<std::thread::id> threads;
  for (auto& job : jobs) threads.insert(job.result().get().second);
  EXPECT_LE(threads.size(), 2U);
  EXPECT_EQ(stats_of(text).generated_tokens, kJobs * kTokens);
  EXPECT_LT(stats_of(text).steps, kJobs * kTokens / 50);
  for (int kind = 0; kind < kKinds; ++kind) {
    const std::string alone = text.infer(task(kind)).run(CollectText()).get();
    for (int i = kind; i < kJobs; i += kKinds) ASSERT_EQ(jobs[i].result().get().first, alone);
  }
}

using ConversationTest = TextJobsTest;

TEST_F(ConversationTest, AnswersAsItsWholeListDoesWithoutRereadingIt) {
  Messages all{{Role::System, std::string(500, 'x')}};
  const Conversation conversation(all);
  for (const char* question : {"What is a river?", "What is a computer?", "Define tiger."}) {
    const std::int64_t before = stats_of(text).read_tokens;
    auto result = run(conversation.say(question));
    const std::int64_t read = stats_of(text).read_tokens - before;
    EXPECT_EQ(read, result.outcome().usage.prompt_tokens - result.outcome().usage.cached_tokens);
    EXPECT_EQ(read > 500, all.size() == 1);

    all.push_back({Role::User, question});
    all.push_back({Role::Assistant, run(all).get()});
    EXPECT_EQ(result.get(), all.back().content);
    EXPECT_EQ(conversation.messages(), all);
  }
}

TEST_F(ConversationTest, RetryReplacesTheReplyAndClearLeavesTheOpening) {
  const Messages opening{{Role::User, "Hi"}, {Role::Assistant, "Hello."}};
  Conversation conversation(opening);
  const auto retry = [&] { run(conversation.retry()).check(); };
  EXPECT_TRUE(fails_with(retry, ErrorCode::InvalidArgument, {"nothing to retry"}));
  const std::string whole = run(conversation.say("What is a river?")).get();
  auto again = run(conversation.retry(), {.sampling = {.temperature = 0}, .max_tokens = 8});
  EXPECT_EQ(again.get(), whole.substr(0, 7));
  EXPECT_GT(again.outcome().usage.cached_tokens, 0);
  EXPECT_EQ(conversation.messages().size(), 4U);
  EXPECT_EQ(conversation.messages().back().content, again.get());

  conversation.clear();
  EXPECT_EQ(conversation.messages(), opening);
  EXPECT_TRUE(fails_with(retry, ErrorCode::InvalidArgument, {"nothing to retry"}));
  EXPECT_EQ(run(conversation.say("What is a river?")).get(), whole);
}

TEST_F(ConversationTest, AFailedTurnChangesNoMessageAndCanBeRetried) {
  const Conversation conversation;
  EXPECT_TRUE(run(conversation.say("What is a river?"), {.max_tokens = -1}).outcome().error);
  EXPECT_EQ(conversation.messages(), Messages());
  run(conversation.retry()).check();
  EXPECT_EQ(conversation.messages().at(0).content, "What is a river?");
}

TEST_F(ConversationTest, RemembersAMessageThatTheModelAnswersWithNothing) {
  const Conversation conversation;
  EXPECT_EQ(run(conversation.say("I am Ann."), {.sampling = {.bias = {{0, 1000.0F}}}}).get(), "");
  EXPECT_EQ(conversation.messages(), (Messages{{Role::User, "I am Ann."}, {Role::Assistant, ""}}));
}

TEST_F(ConversationTest, TakesOneTurnAtATimeAndKeepsACancelledReplyAsFarAsItCame) {
  const Conversation conversation;
  Stream<Piece> stream = text.infer(conversation.say("What is a river?"), kEndless).spawn();
  std::string seen;
  while (seen.size() < 10) seen += stream.next()->text;
  EXPECT_TRUE(fails_with([&] { run(conversation.say("And?")).check(); }, ErrorCode::Busy,
                         {"still being answered"}));
  stream.cancel();
  for (const Piece& piece : stream) seen += piece.text;
  EXPECT_EQ(conversation.messages().at(1).content, seen);

  // A dropped handle does not wait for its job, yet the next turn is not refused.
  stream = text.infer(conversation.say("What is a tiger?"), kEndless).spawn();
  for (seen.clear(); seen.size() < 10;) seen += stream.next()->text;
  (void)Stream<Piece>(std::move(stream));
  run(conversation.say("What is a computer?")).check();
  EXPECT_EQ(conversation.messages().size(), 6U);
}

TEST_F(ConversationTest, IsSavedWithItsStateAndGoesOnAsIfUnbroken) {
  const test::TemporaryFolder folder;
  const Conversation conversation({{Role::System, "Café " + std::string(300, 'x')}});
  run(conversation.say("What is a river?")).check();
  conversation.save(text.model(), folder / "chat");

  const TextJobs restarted = text_jobs(Engine(exact_demo(), kNoCache));
  Conversation loaded = Conversation::load(restarted.model(), folder / "chat");
  EXPECT_EQ(loaded.messages(), conversation.messages());
  EXPECT_EQ(restarted.infer(loaded.say("And a tiger?"), kGreedy).run(CollectText()).get(),
            run(conversation.say("And a tiger?")).get());
  EXPECT_EQ(stats_of(restarted).read_tokens,
            std::ssize(std::string("User: And a tiger?\n\nAssistant:")));
  loaded.clear();
  EXPECT_EQ(loaded.messages().size(), 1U);
}

TEST_F(ConversationTest, RefusesToSaveNothingOrToLoadAnotherKindOfState) {
  const test::TemporaryFolder folder;
  EXPECT_TRUE(fails_with([&] { Conversation().save(text.model(), folder / "s"); },
                         ErrorCode::InvalidArgument, {"empty"}));
  const Result read =
      Engine(exact_demo(), kNoCache).run({.prompt = "x", .max_tokens = 0, .keep_state = true});
  for (const char* note : {"", "[]", R"({"conversation":2,"opening":0,"messages":[]})",
                           R"({"conversation":1,"opening":1,"messages":[]})"}) {
    exact_demo().save_state(*read.answers[0].end->state, folder / "s", note);
    EXPECT_TRUE(fails_with([&] { return Conversation::load(text.model(), folder / "s"); },
                           ErrorCode::BadFormat, {"no conversation"}));
  }
}

}  // namespace
}  // namespace godwit::jobs
