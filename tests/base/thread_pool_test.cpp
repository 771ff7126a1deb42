#include "base/thread_pool.hpp"

#include <bit>
#include <ctime>

#ifdef __linux__
#include <sched.h>
#elif defined(_WIN32)
#include <windows.h>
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

double processor_seconds() {
#ifdef _WIN32  // There, std::clock() is the wall clock.
  FILETIME unused{};
  FILETIME kernel{};
  FILETIME user{};
  EXPECT_TRUE(::GetProcessTimes(::GetCurrentProcess(), &unused, &unused, &kernel, &user));
  return 1e-7 * (std::bit_cast<std::int64_t>(kernel) + std::bit_cast<std::int64_t>(user));
#else
  return static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
#endif
}

TEST(ThreadPool, UsesNoProcessorWhenIdle) {
  ThreadPool pool(4);
  pool.run(4, [](std::int64_t, int) {});
  // A loaded machine may be late to let the workers fall asleep, so any quiet spell will do.
  bool quiet = false;
  for (int attempt = 0; attempt < 50 && !quiet; ++attempt) {
    const double before = processor_seconds();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    quiet = processor_seconds() - before < 0.0005;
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
