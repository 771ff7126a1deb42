#include "godwit/engine.hpp"

#include <algorithm>
#include <cmath>

#include "api/draft.hpp"
#include "engine/model_state.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace godwit::test {
namespace {

const Model& demo() {
  static const Model model("demo", {.device = "cpu", .threads = 1});
  return model;
}

Request greedy(Prompt prompt, int max_tokens = 20) {
  return {.prompt = std::move(prompt), .sampling = {.temperature = 0}, .max_tokens = max_tokens};
}

std::string text_of(Engine& engine, const Request& request) {
  return engine.run(request).answers[0].text;
}

ModelState state_after(Engine& engine, Request request) {
  request.keep_state = true;
  return *engine.run(request).answers[0].end->state;
}

TEST(Engine, AChatCallsAnAllowedToolWithArgumentsThatFitItsSchema) {
  const std::string schema =
      R"({"type":"object","properties":{"on":{"const":true}},"required":["on"],"additionalProperties":false})";
  Chat chat{.messages = {{Role::User, "Lights?"}},
            .tools = {{"other"}, {"light", "Switches it", schema}},
            .tool_choice = ToolChoice::Required,
            .allowed_tools = {"light"}};
  Engine engine(demo());
  Answer answer = engine.run(greedy(chat, 200)).answers[0];
  EXPECT_EQ(answer.text, "");
  EXPECT_TRUE(answer.end->called_tool);
  ASSERT_EQ(answer.tool_calls.size(), 1);
  std::erase_if(answer.tool_calls[0].arguments, [](char c) { return c <= ' '; });
  EXPECT_EQ(answer.tool_calls[0], (ToolCall{"light", R"({"on":true})"}));
  EXPECT_FALSE(engine.run(greedy(chat, 12)).answers[0].end->called_tool);

  chat.allowed_tools = {"absent"};
  EXPECT_TRUE(
      fails_with([&] { return engine.run(greedy(chat)); }, ErrorCode::InvalidArgument, {"absent"}));
  chat.tools.clear();
  EXPECT_TRUE(fails_with([&] { return engine.run(greedy(chat)); }, ErrorCode::InvalidArgument,
                         {"no tools"}));
}

TEST(Engine, GreedyTextIsWhatTheLogitsSay) {
  Session session(demo());
  Tokens next = demo().tokenize("A rainbow is");
  std::string expected;
  while (expected.size() < 20) {
    const std::vector<float> logits = session.feed(next);
    next = {static_cast<std::int32_t>(std::ranges::max_element(logits) - logits.begin())};
    expected += demo().detokenize(next);
  }
  const Result result = Engine(demo()).run(greedy("A rainbow is"));
  EXPECT_EQ(result.answers[0].text, expected);
  EXPECT_EQ(result.outcome.reason, FinishReason::Length);
  EXPECT_EQ(result.outcome.usage.prompt_tokens, 12);
  EXPECT_EQ(result.outcome.usage.generated_tokens, 20);
}

TEST(Engine, AChatWithNoSettingsEndsAtTheTurnBoundary) {
  EXPECT_EQ(demo().name(), "demo");
  const Result result = Engine(demo()).run(greedy(Chat{{{Role::User, "What is a piano?"}}}, 400));
  const std::string& text = result.answers[0].text;
  EXPECT_EQ(result.outcome.reason, FinishReason::Stop);
  EXPECT_TRUE(text.starts_with("A piano is")) << text;
  EXPECT_EQ(text.find('\n'), std::string::npos) << text;
}

TEST(Engine, ASeedRepeatsItsAnswersAndTheyDifferFromEachOther) {
  Engine engine(demo());
  Request request{.prompt = "A", .max_tokens = 30, .n = 2};
  const Result first = engine.run(request);
  EXPECT_NE(first.answers[0].text, first.answers[1].text);
  EXPECT_NE(engine.run(request).outcome.seed, first.outcome.seed);
  request.sampling.seed = first.outcome.seed;
  EXPECT_EQ(engine.run(request).answers[1].text, first.answers[1].text);
}

TEST(Engine, ASavedStateGoesOnAfterARestartAsIfUnbroken) {
  const TemporaryFolder folder;
  Engine before(demo());
  const std::string whole = text_of(before, greedy("A computer is", 24));
  demo().save_state(state_after(before, greedy("A computer is", 10)), folder / "state", "é\n");

  const Model model("demo", {.device = "cpu", .threads = 1});
  Engine after(model);
  const ModelState state = model.load_state(folder / "state");
  EXPECT_EQ(state.note(), "é\n");
  EXPECT_EQ(model.detokenize(state.tokens()), "A computer is" + whole.substr(0, 10));
  Request request = greedy("", 14);
  request.state = state;
  EXPECT_EQ(text_of(after, request), whole.substr(10));
  EXPECT_EQ(after.stats().read_tokens, 0);
}

TEST(Engine, AStateAffectsOnlyTheRequestsThatChooseIt) {
  Engine engine(demo());
  const std::string plain = text_of(engine, greedy(" is"));
  const std::string piano = text_of(engine, greedy("A piano is"));
  ASSERT_NE(plain, piano);
  const ModelState kept = state_after(engine, greedy("A piano", 0));
  const ModelState state = demo().make_state({kept.values().begin(), kept.values().end()});

  Request by_id = greedy(" is");
  by_id.state = "piano";
  engine.add_state("piano", state);
  EXPECT_EQ(text_of(engine, by_id), piano);
  EXPECT_EQ(text_of(engine, greedy(" is")), plain);
  engine.add_state("piano", state_after(engine, greedy("A rainbow", 0)));
  EXPECT_EQ(text_of(engine, by_id), text_of(engine, greedy("A rainbow is")));
  EXPECT_TRUE(engine.remove_state("piano"));
  EXPECT_TRUE(fails_with([&] { return engine.run(by_id); }, ErrorCode::NotFound, {"piano"}));

  engine.set_default_state(state);
  EXPECT_EQ(text_of(engine, greedy(" is")), piano);
  engine.set_default_state({});
  EXPECT_EQ(text_of(engine, greedy(" is")), plain);
}

TEST(Engine, AStateOfAnotherModelIsRefused) {
  const std::filesystem::path file = source_path("tests/data/version-1/state.godwit");
  EXPECT_TRUE(fails_with([&] { return demo().load_state(file); }, ErrorCode::InvalidArgument,
                         {"another model", "has the shape [", "this model's has ["}));
  EXPECT_TRUE(fails_with([] { return demo().make_state({1, 2, 3}); }, ErrorCode::InvalidArgument,
                         {"has 3 values"}));

  Engine engine(demo());
  ModelState::Data data = state_after(engine, greedy("a")).data();
  data.weights = Fingerprint("other");
  Request request = greedy("a");
  request.state = ModelState(std::make_shared<const ModelState::Data>(data));
  EXPECT_TRUE(fails_with([&] { return engine.run(request); }, ErrorCode::InvalidArgument,
                         {"another model"}));
}

TEST(Engine, ManyPromptsShareOneRequestsSettings) {
  Engine engine(demo());
  Request request = greedy("unused");
  request.sampling.bias['e'] = -100;
  request.stop = {"n"};
  const std::vector<Prompt> prompts{std::string("A computer is"), Tokens{'T', 'h'}};
  std::vector<std::string> texts;
  const auto take = [&](Generation each) { texts.push_back(each.collect().answers[0].text); };
  engine.submit_each(request, prompts, take);
  ASSERT_EQ(texts.size(), 2);
  for (int i = 0; i < 2; ++i) {
    request.prompt = prompts[i];
    EXPECT_EQ(texts[i], engine.run(request).answers[0].text);
  }
  EXPECT_EQ(texts[0], " a machi");
  const std::vector<Prompt> chats{Chat{}};
  EXPECT_TRUE(fails_with([&] { engine.submit_each(request, chats, take); },
                         ErrorCode::InvalidArgument, {"chat"}));
}

TEST(Engine, BadRequestsAreRefusedWithTheCause) {
  Engine engine(demo());
  const auto refused = [&](const Request& request, std::string_view part) {
    return fails_with([&] { return engine.submit(request); }, ErrorCode::InvalidArgument, {part});
  };
  EXPECT_TRUE(refused({.prompt = Tokens{1, 256}}, "token id 256"));
  EXPECT_TRUE(refused({.prompt = MarkedText{"abc", {2, 1}}}, "rise"));
  EXPECT_TRUE(refused({.sampling = {.temperature = NAN}}, "temperature"));
  EXPECT_TRUE(refused({.max_tokens = -1}, "max_tokens"));
  EXPECT_TRUE(refused({.n = 0}, "n must"));
  EXPECT_TRUE(refused({.stop = {std::string(1 << 21, 'a')}}, "stop strings"));
  EXPECT_TRUE(refused({.log_probs = 21}, "log_probs"));
  EXPECT_TRUE(refused({.candidates = {Tokens{-1}}}, "token id -1"));
  EXPECT_TRUE(refused({.n = 2, .candidates = {"a"}}, "generates nothing"));
  EXPECT_TRUE(refused({.embedding = {{.layer = 4}}}, "from -4 to 3"));
  EXPECT_EQ(engine.run({.max_tokens = 1}).outcome.usage.prompt_tokens, 0);
}

TEST(Engine, SettingsThatCannotFitAreRefusedUpFront) {
  EXPECT_TRUE(fails_with([] { return Engine(demo(), {.max_batch = 1025}); },
                         ErrorCode::InvalidArgument, {"max_batch", "1024"}));
  const EngineStats stats = Engine(demo(), {.host_cache_bytes = 1000}).stats();
  EXPECT_GT(stats.max_batch, 1);
  EXPECT_EQ(stats.host_cache_budget, 1000);
}

TEST(Engine, ADraftWhoseWeightsDoNotFitIsRefusedBeforeTheyAreRead) {
  struct FullDevice final : Device {
    [[nodiscard]] const DeviceInfo& info() const override { return demo().device(); }
    [[nodiscard]] std::uint64_t available_memory() const override { return 1'000'000; }
    std::shared_ptr<Weight> allocate(const WeightSpec& /*spec*/) override {
      throw std::bad_alloc();
    }
    std::shared_ptr<Executor> bind(const Program& /*program*/, Weights /*weights*/,
                                   const Capacity& /*capacity*/) override {
      return nullptr;
    }
  };
  ModelSource source = open_model("demo");
  source.draft = source.checkpoint;
  EXPECT_TRUE(fails_with([&] { return load_draft(source, std::make_shared<FullDevice>(), {}); },
                         ErrorCode::OutOfMemory, {"the draft", "does not fit", "smaller draft"}));
}

}  // namespace
}  // namespace godwit::test
