#include "base/thread_pool.hpp"

#include <ctime>

#ifdef __linux__
#include <sched.h>
#endif

#include "base/error.hpp"
#include "base/system.hpp"
#include "support/errors.hpp"

namespace godwit {
namespace {

TEST(ThreadPool, RunsEveryTaskOnceInEveryLoop) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (int loop = 0; loop < 2000; ++loop) {
      std::vector<int> runs(loop % 17);
      pool.run(std::ssize(runs),
               [&](std::int64_t task, int thread) { runs[task] += thread < threads; });
      ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
    }
  }
}

TEST(ThreadPool, WakesSleepingWorkers) {
  ThreadPool pool(2);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  // Each task waits for the other, so one thread alone cannot finish them.
  std::atomic<int> threads_seen = 0;
  pool.run(2, [&](std::int64_t, int thread) {
    threads_seen |= 1 << thread;
    while (threads_seen != 3) std::this_thread::yield();
  });
  EXPECT_EQ(threads_seen, 3);
}

TEST(ThreadPool, UsesNoProcessorWhenIdle) {
#ifdef _WIN32
  GTEST_SKIP() << "std::clock() is the wall clock here";
#endif
  ThreadPool pool(4);
  pool.run(4, [](std::int64_t, int) {});
  // A loaded machine may be late to let the workers fall asleep, so any quiet spell will do.
  bool quiet = false;
  for (int attempt = 0; attempt < 50 && !quiet; ++attempt) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    quiet = std::clock() - before < CLOCKS_PER_SEC / 2000;
  }
  EXPECT_TRUE(quiet);
}

#ifdef __linux__
TEST(UsableProcessors, FollowTheAffinity) {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(::sched_getcpu(), &one);
    ASSERT_EQ(::sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(usable_cpu_count(), 1);
  }).join();
}
#endif

TEST(ThreadPool, PassesOnAnExceptionAndStaysUsable) {
  ThreadPool pool(3);
  const auto throwing = [](std::int64_t task, int) {
    if (task == 7) fail(ErrorCode::Numeric, "task {}", task);
  };
  EXPECT_TRUE(test::fails_with([&] { pool.run(20, throwing); }, ErrorCode::Numeric, {"task 7"}));
  EXPECT_NO_THROW(pool.run(7, throwing));
}

}  // namespace
}  // namespace godwit
