// Joining, cancelling, and the one terminal event.

#include <set>
#include <sstream>
#include <thread>

#include "jobs/counting.hpp"
#include "support/errors.hpp"

namespace godwit::jobs {
namespace {

using namespace std::chrono_literals;
using test::fails_with;

/// Records its terminal events, and throws where it is told to.
struct Witness {
  std::vector<FinishReason>* ends = nullptr;
  std::string throw_at;
  std::string text;

  void on_text(std::string_view piece) {
    if (piece == throw_at) throw std::runtime_error("closed pipe");
    text += piece;
  }
  std::string on_finished(const Outcome& outcome) {
    ends->push_back(outcome.reason);
    if (throw_at == "end") throw std::runtime_error("bad end");
    return text;
  }
};

const auto wait_at_gate = [](In<Gate*> gate, const OutStream<std::string>& out) {
  out.emit("before");
  if (gate.value) gate.value->pass();
  out.emit("after");
};

TEST(Handle, JoinWaitsTimesOutAndRepeats) {
  Gate gate;
  const auto inference = serve(wait_at_gate);
  auto handle = inference.infer(&gate).spawn(CollectText());
  gate.reached.wait();
  EXPECT_FALSE(handle.join(1ms));
  gate.opened.count_down();
  EXPECT_TRUE(handle.join(std::chrono::hours::max()));
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(handle.join().reason, FinishReason::Stop);
    EXPECT_EQ(handle.result().get(), "beforeafter");
  }
}

TEST(Handle, JoinLosesNoUnreadItem) {
  for (const auto& inference :
       {serve(count, {.buffered_items = 2}), serve(count_async, {.buffered_items = 2})}) {
    Stream<std::string> stream = inference.infer(12).spawn();
    EXPECT_EQ(stream.join().reason, FinishReason::Stop);
    std::string text;
    for (const std::string& item : stream) text += item;
    EXPECT_EQ(text, "123456789101112");
  }
}

TEST(Handle, IdsAreUniqueAcrossInferences) {
  std::set<std::uint64_t> ids;
  for (const auto& inference : {serve(count), serve(count)}) {
    for (int i = 0; i < 10; ++i) ids.insert(inference.infer(1).spawn().id());
  }
  EXPECT_EQ(ids.size(), 20U);
}

TEST(Handle, CancelKeepsWhatWasEmittedAndHasItsOwnOutcome) {
  Gate gate;
  const auto inference = serve(wait_at_gate);
  Stream<std::string> stream = inference.infer(&gate).spawn();
  gate.reached.wait();
  stream.cancel();
  gate.opened.count_down();
  EXPECT_EQ(stream.join().reason, FinishReason::Cancelled);
  EXPECT_EQ(stream.next(), "before");
  EXPECT_EQ(stream.next(), std::nullopt);
}

TEST(Handle, CancelAfterTheEndChangesNothing) {
  const auto inference = serve(count);
  const Handle handle = inference.infer(1).spawn();
  handle.join();
  handle.cancel();
  EXPECT_EQ(handle.join().reason, FinishReason::Stop);
}

TEST(Handle, AQueuedJobIsCancelledWithoutAWorker) {
  Gate gate;
  std::vector<FinishReason> ends;
  const auto inference = serve(wait_at_gate, {.workers = 1});
  const Handle busy = inference.infer(&gate).spawn();
  auto queued = inference.infer(nullptr).spawn(Witness{&ends});
  queued.cancel();
  EXPECT_EQ(queued.result().get(), "");
  EXPECT_EQ(ends, std::vector{FinishReason::Cancelled});
  gate.opened.count_down();
}

TEST(Handle, DroppingOrReplacingItCancels) {
  const auto inference = serve(count, {.workers = 1});
  Stream<std::string> stream = inference.infer(kEndless).spawn();
  EXPECT_EQ(stream.next(), "1");
  stream = inference.infer(kEndless).spawn();
  EXPECT_EQ(stream.next(), "1");
  stream = inference.infer(0).spawn();

  std::vector<FinishReason> ends;
  (void)inference.infer(kEndless).spawn(Witness{&ends});
  EXPECT_EQ(ends, std::vector{FinishReason::Cancelled});
}

TEST(Handle, DroppedInsideAnotherJobStillEndsItsListenerFirst) {
  Gate gate;
  std::vector<FinishReason> ends;
  const auto inference = serve(wait_at_gate);
  struct Outer {
    std::function<void()> act;
    void on_text(std::string_view /*text*/) {}
    void on_finished(const Outcome& /*outcome*/) const { act(); }
  };
  const auto spawn_and_drop = [&] {
    const auto inner = inference.infer(&gate).spawn(Witness{&ends});
    gate.reached.wait();
  };
  inference.infer(static_cast<Gate*>(nullptr)).run(Outer{spawn_and_drop}).check();
  EXPECT_EQ(ends, std::vector{FinishReason::Cancelled});
  gate.opened.count_down();
}

TEST(Handle, OutlivesItsInference) {
  Stream<std::string> stream = serve(count_async).infer(kEndless).spawn();
  EXPECT_EQ(stream.join().reason, FinishReason::Cancelled);
}

TEST(Handle, AJobCannotJoinItself) {
  Gate gate;
  std::optional<Handle> handle;
  const auto inference = serve([&] {
    gate.pass();
    handle->join();
  });
  handle = inference.infer().spawn();
  gate.opened.count_down();
  EXPECT_TRUE(fails_with([&] { throw Error(*handle->join().error); }, ErrorCode::InvalidArgument,
                         {"cannot join itself"}));
}

TEST(Run, IsCancelledByTheCallersToken) {
  std::stop_source source;
  std::latch waiting(1);
  const auto inference = serve([&](Waker waker, CancelToken cancel) -> Async {
    waiting.count_down();
    while (!cancel.stop_requested()) co_await waker.woken();
  });
  const std::jthread canceller([&] {
    waiting.wait();
    source.request_stop();
  });
  // The second time, the token is set before the handler could start.
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(inference.infer().with_cancel(source.get_token()).run().outcome().reason,
              FinishReason::Cancelled);
  }
}

TEST(Listener, ThatThrowsFailsItsOwnJobAndKeepsItsText) {
  for (const auto& inference : {serve(count), serve(count_async)}) {
    std::vector<FinishReason> ends;
    auto bad = inference.infer(kEndless).spawn(Witness{&ends, "4"});
    auto good = inference.infer(5).spawn(CollectText());
    EXPECT_TRUE(fails_with([&] { bad.result().check(); }, ErrorCode::Handler, {"closed pipe"}));
    EXPECT_EQ(bad.result().partial(), "123");
    EXPECT_EQ(ends, std::vector{FinishReason::Error});
    EXPECT_EQ(good.result().get(), "12345");
  }
}

TEST(Listener, ThatFailsAtTheEndOrOnABrokenStreamFailsTheJob) {
  const auto inference = serve(count);
  std::vector<FinishReason> ends;
  auto result = inference.infer(2).run(Witness{&ends, "end"});
  EXPECT_TRUE(fails_with([&] { return result.partial(); }, ErrorCode::Handler, {"bad end"}));
  EXPECT_EQ(ends.size(), 1U);

  std::ostringstream broken;
  broken.setstate(std::ios::badbit);
  EXPECT_EQ(inference.infer(kEndless).run(WriteText(broken)).outcome().error->code(),
            ErrorCode::Io);
}

TEST(Listener, GetsOneTerminalEventWheneverTheCancelComes) {
  constexpr int kJobs = 400;
  std::vector<std::vector<FinishReason>> ends(kJobs);
  for (const auto& inference : {serve(count), serve(count_async)}) {
    for (int i = 0; i < kJobs; ++i) {
      auto handle = inference.infer(i % 10).spawn(Witness{&ends[i]});
      for (int spin = 0; spin < i % 3; ++spin) std::this_thread::yield();
      handle.cancel();
      const Outcome outcome = handle.join();
      EXPECT_EQ(std::exchange(ends[i], {}), std::vector{outcome.reason});
      const std::string& text = handle.result().get();
      EXPECT_EQ(text, std::string("123456789")
                          .substr(0, outcome.reason == FinishReason::Stop ? i % 10 : text.size()));
    }
  }
}

}  // namespace
}  // namespace godwit::jobs
