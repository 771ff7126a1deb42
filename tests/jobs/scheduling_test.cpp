// The bounds: on threads, on jobs and on buffers.

#include <atomic>
#include <mutex>
#include <set>
#include <thread>

#include "jobs/counting.hpp"
#include "support/errors.hpp"

namespace godwit::jobs {
namespace {

using test::fails_with;

TEST(Pool, BlockingHandlersShareItsWorkers) {
  std::latch both(2);
  const auto inference = serve([&](In<int> index) {
    if (index.value < 2) both.arrive_and_wait();
    return std::this_thread::get_id();
  });
  std::vector<Stream<std::thread::id>> streams;
  streams.reserve(100);
  for (int i = 0; i < 100; ++i) streams.push_back(inference.infer(i).spawn());
  std::set<std::thread::id> threads;
  for (auto& stream : streams) threads.insert(*stream.next());
  EXPECT_EQ(threads.size(), 2U);
  EXPECT_FALSE(threads.contains(std::this_thread::get_id()));
  EXPECT_EQ(inference.infer(2).run().get().at(0), std::this_thread::get_id());
}

TEST(Pool, WaitingHandlersHoldNoWorker) {
  constexpr int kJobs = 1000;
  std::vector<std::optional<Waker>> wakers(kJobs);
  std::latch all_waiting(kJobs);
  const auto inference = serve(
      [&](const In<int>& index, Waker waker, OutStream<int> out) -> Async {
        wakers[index.value] = waker;
        all_waiting.count_down();
        co_await waker.woken();
        out.emit(index.value);
      },
      {.workers = 1});
  std::vector<Stream<int>> streams;
  streams.reserve(kJobs);
  for (int i = 0; i < kJobs; ++i) streams.push_back(inference.infer(i).spawn());
  all_waiting.wait();
  for (int i = kJobs - 1; i >= 0; --i) {
    EXPECT_FALSE(streams[i].join(std::chrono::seconds(0)));
    (*wakers[i])();
    EXPECT_EQ(streams[i].next(), i);
  }
}

TEST(Pool, AWakeBeforeTheWaitIsNotLost) {
  const auto inference = serve([](Waker waker) -> Async {
    waker();
    co_await waker.woken();
  });
  EXPECT_EQ(inference.infer().spawn().join().reason, FinishReason::Stop);
}

TEST(Pool, AFullOneRefusesAJobAndLeavesItWhole) {
  Gate gate;
  const auto inference = serve(
      [&](const In<std::string>& text) {
        if (text.value.empty()) gate.pass();
        return text.value;
      },
      {.jobs = 1});
  const Handle first = inference.infer("").spawn();
  auto job = inference.infer("kept");
  EXPECT_TRUE(fails_with([&] { return job.spawn(); }, ErrorCode::Busy, {"1 jobs are unfinished"}));
  gate.opened.count_down();
  first.join();
  EXPECT_EQ(job.spawn().next(), "kept");
  EXPECT_TRUE(
      fails_with([&] { return job.run(); }, ErrorCode::InvalidArgument, {"started before"}));
}

TEST(Buffer, AnUnreadJobPausesAloneAndHoldsNoWorker) {
  std::atomic<int> emitted = 0;
  const auto inference = serve(
      [&](In<int> last, OutStream<int> out) -> Async {
        for (int i = 0; i < last.value; ++i) {
          co_await out.room();
          if (!out.emit(i)) break;
          if (last.value == kEndless) ++emitted;
        }
      },
      {.workers = 1, .buffered_items = 4});
  Stream<int> unread = inference.infer(kEndless).spawn();
  for (int read = 0; read < 3; ++read) {
    EXPECT_EQ(std::ranges::distance(inference.infer(100).spawn()), 100);
    EXPECT_EQ(emitted, 4 + read);
    EXPECT_EQ(unread.next(), read);
  }
}

TEST(Buffer, ABlockingHandlerWaitsForItsReader) {
  std::atomic<int> emitted = 0;
  const auto inference = serve(
      [&](const OutStream<int>& out) {
        while (out.emit(emitted)) ++emitted;
      },
      {.buffered_items = 4});
  Stream<int> stream = inference.infer().spawn();
  for (int read = 1; read <= 500; ++read) {
    EXPECT_EQ(stream.next(), read - 1);
    ASSERT_LE(emitted, read + 4);
  }
}

TEST(Buffer, AnEndlessJobWithAListenerLetsOthersRun) {
  const auto inference = serve(count_async, {.workers = 1});
  const auto endless = inference.infer(kEndless).spawn(CollectText());
  EXPECT_EQ(inference.infer(3).spawn(CollectText()).result().get(), "123");
}

}  // namespace
}  // namespace godwit::jobs
