// Builders, the host, and what handlers are given.

#include <sstream>
#include <thread>

#include "jobs/counting.hpp"
#include "support/errors.hpp"

namespace godwit::jobs {
namespace {

using test::fails_with;
using Strings = std::vector<std::string>;

TEST(Builder, InitCallsTheModelsOwnAndPassesOnItsError) {
  const Counter model = Builder<Counter>::init(7, "cuda:1").build(count).into_model();
  EXPECT_EQ(model.calls, 7);
  EXPECT_EQ(model.device, "cuda:1");
  EXPECT_TRUE(fails_with([] { return Builder<Counter>::init(-1); }, ErrorCode::InvalidArgument,
                         {"a negative count"}));
  EXPECT_TRUE(fails_with([] { return serve(count, {.workers = 0}); }, ErrorCode::InvalidArgument,
                         {"0 workers"}));
}

TEST(Handler, GetsWhatItsParametersDeclareInAnyOrder) {
  const auto inference = serve([](const Devices& devices, State<std::unique_ptr<int>> state,
                                  const OutStream<std::string>& out, const CancelToken& cancel,
                                  const In<std::tuple<std::string, int>>& input,
                                  const ModelAccessor<Counter>& model, Outcome& outcome) {
    const auto& [word, number] = input.value;
    for (const std::string& device : devices) out.emit(device);
    out.emit(word + std::to_string(number + *state.value));
    outcome.usage.prompt_tokens = model.submit([](Counter& counter) { return ++counter.calls; });
    return cancel.stop_requested() ? "cancelled" : "last";
  });
  auto job = inference.infer("x", 2).with_devices({"b", "a"});
  static_assert(![](auto& lacking) { return requires { lacking.run(); }; }(job));
  auto result = std::move(job).with_state(std::make_unique<int>(40)).run();
  EXPECT_EQ(result.get(), (Strings{"b", "a", "x42", "last"}));
  EXPECT_EQ(result.outcome().reason, FinishReason::Stop);
  EXPECT_EQ(result.outcome().usage.prompt_tokens, 1);
  EXPECT_GT(result.outcome().timings.generation, 0);
}

TEST(Handler, NeedsNoInputAndMayDoWithoutItsState) {
  const auto inference = serve([](std::optional<State<int>> state) {
    return std::make_unique<int>(state ? state->value : -1);
  });
  EXPECT_EQ(*inference.infer().with_state(5).run().get().at(0), 5);
  EXPECT_EQ(**inference.infer().spawn().next(), -1);
}

TEST(Handler, ThatThrowsKeepsItsPartialOutputAndFailsAlone) {
  const auto inference = serve(
      [](In<bool> bad, const OutStream<std::string>& out) {
        out.emit("half");
        if (bad.value) throw std::logic_error("broken");
      },
      {.workers = 1});
  auto result = inference.infer(true).run();
  EXPECT_EQ(result.outcome().reason, FinishReason::Error);
  EXPECT_EQ(result.partial(), Strings{"half"});
  EXPECT_TRUE(fails_with([&] { return result.get(); }, ErrorCode::Handler, {"broken"}));

  Strings seen;
  const auto read = [&] {
    for (const std::string& item : inference.infer(true).spawn()) seen.push_back(item);
  };
  EXPECT_TRUE(fails_with(read, ErrorCode::Handler, {"broken"}));
  EXPECT_EQ(seen, Strings{"half"});
  EXPECT_EQ(inference.infer(false).spawn().join().reason, FinishReason::Stop);
}

TEST(Handler, ThatIsAsynchronousFailsWithItsOwnCode) {
  const auto inference = serve([](const OutStream<int>& out) -> Async {
    out.emit(1);
    co_await out.room();
    throw Error(ErrorCode::NotFound, "no such thing");
  });
  auto result = inference.infer().run();
  EXPECT_EQ(result.partial(), std::vector{1});
  EXPECT_EQ(result.outcome().error->code(), ErrorCode::NotFound);
}

TEST(Handler, MayKeepACopyOfItsStream) {
  std::optional<OutStream<int>> kept;
  const auto inference = serve([&](const OutStream<int>& out) { kept.emplace(out).emit(1); });
  EXPECT_EQ(inference.infer().run().get(), std::vector{1});
  EXPECT_FALSE(kept->emit(2));

  Stream<int> stream = inference.infer().spawn();
  stream.join();
  EXPECT_FALSE(kept->emit(2));
  EXPECT_EQ(stream.next(), 1);
  EXPECT_EQ(stream.next(), std::nullopt);
}

TEST(Host, GivesAnErrorToItsCallerAloneAndDetectsReentry) {
  const auto inference = serve(count);
  const ModelAccessor<Counter> model = inference.model();
  EXPECT_THROW(model.submit([](Counter&) { throw std::logic_error("mine"); }), std::logic_error);
  const auto nested = [&] { model.submit([&](Counter&) { model.submit([](Counter&) {}); }); };
  EXPECT_TRUE(fails_with(nested, ErrorCode::InvalidArgument, {"has the model already"}));
  EXPECT_EQ(model.submit([](Counter& counter) { return ++counter.calls; }), 1);
}

TEST(Host, LendsTheModelToOneJobAtATime) {
  auto inference = serve(
      [](const ModelAccessor<Counter>& model) {
        model.submit([](Counter& counter) {
          const int before = counter.calls;
          std::this_thread::yield();
          counter.calls = before + 1;
        });
      },
      {.workers = 4});
  std::vector<Handle> handles;
  handles.reserve(200);
  for (int i = 0; i < 200; ++i) handles.push_back(inference.infer().spawn());
  EXPECT_EQ(std::move(inference).into_model(Unfinished::Finish).calls, 200);
}

TEST(IntoModel, FinishesJobsThatNobodyReads) {
  auto inference = serve(count, {.workers = 1, .buffered_items = 2});
  auto first = inference.infer(50).spawn();
  auto second = inference.infer(50).spawn();
  std::move(inference).into_model(Unfinished::Finish);
  EXPECT_EQ(first.join().reason, FinishReason::Stop);
  EXPECT_EQ(std::ranges::distance(second), 50);
}

TEST(IntoModel, CancelsRunningAndQueuedJobsAndRefusesLaterOnes) {
  auto inference = serve(count, {.workers = 1});
  auto running = inference.infer(kEndless).spawn();
  auto queued = inference.infer(kEndless).spawn();
  auto later = inference.infer(1);
  const ModelAccessor<Counter> model = inference.model();
  EXPECT_EQ(running.next(), "1");
  std::move(inference).into_model();
  EXPECT_EQ(running.join().reason, FinishReason::Cancelled);
  EXPECT_EQ(queued.join().reason, FinishReason::Cancelled);
  EXPECT_EQ(queued.next(), std::nullopt);
  EXPECT_TRUE(fails_with([&] { return later.spawn(); }, ErrorCode::InvalidArgument, {"gave"}));
  EXPECT_TRUE(fails_with([&] { model.submit([](Counter&) {}); }, ErrorCode::InvalidArgument,
                         {"the model is gone"}));
}

TEST(Listeners, TheBuiltInOnesCollectWriteAndPrint) {
  const auto inference = serve(count);
  EXPECT_EQ(inference.infer(3).run(CollectText()).get(), "123");
  std::ostringstream stream;
  inference.infer(4).spawn(WriteText(stream)).result().check();
  EXPECT_EQ(stream.str(), "1234");
  testing::internal::CaptureStdout();
  inference.infer(2).run(PrintText()).check();
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "12");
}

}  // namespace
}  // namespace godwit::jobs
