#include "base/thread_pool.hpp"

#include <chrono>
#include <system_error>
#include <utility>

#if defined(__x86_64__) || defined(_M_X64)
#include <emmintrin.h>
#endif

#include "base/error.hpp"

namespace godwit {
namespace {

/// Busy-waits for a few microseconds at most. Returns whether `done` came true.
template <class Done>
bool spin(const Done& done) {
  for (int i = 0; i < 256; ++i) {
    if (done()) return true;
#if defined(__x86_64__) || defined(_M_X64)
    _mm_pause();
#elif defined(__aarch64__)
    asm volatile("isb");  // Unlike yield, this takes some time.
#endif
  }
  return false;
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) {
      workers_.emplace_back([this, thread] { work(thread); });
    }
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorCode::OutOfMemory, "cannot start {} threads: {}. Ask for fewer with --threads.",
         threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  ++round_;
  round_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run_erased(std::int64_t tasks, const void* context, Call call) {
  if (tasks <= 1 || workers_.empty()) {
    for (std::int64_t task = 0; task < tasks; ++task) call(context, task, 0);
    return;
  }
  const std::lock_guard turn(turn_);
  context_ = context;
  call_ = call;
  tasks_ = tasks;
  unfinished_ = tasks;
  unclaimed_ = tasks;
  ++round_;
  round_.notify_all();

  take_tasks(0);
  while (!spin([this] { return unfinished_ == 0; })) std::this_thread::yield();
  if (failed_.exchange(false)) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::take_tasks(int thread) {
  // Holding a claim keeps the loop open, which makes the fields that describe it safe to read.
  for (std::int64_t claim = unclaimed_--; claim > 0; claim = unclaimed_--) {
    try {
      call_(context_, tasks_ - claim, thread);
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
    --unfinished_;
  }
}

void ThreadPool::work(int thread) {
  constexpr auto kStayAwake = std::chrono::milliseconds(1);
  for (std::uint32_t seen = 0;;) {
    const auto sleep_at = std::chrono::steady_clock::now() + kStayAwake;
    while (!spin([&] { return round_ != seen; })) {
      if (std::chrono::steady_clock::now() < sleep_at) {
        std::this_thread::yield();
      } else {
        round_.wait(seen);
      }
    }
    seen = round_;
    if (stopping_) return;
    take_tasks(thread);
  }
}

}  // namespace godwit
