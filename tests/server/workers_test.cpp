#include "server/http/workers.hpp"

#include <atomic>
#include <latch>

#include <gtest/gtest.h>

namespace godwit::http {
namespace {

TEST(Workers, AQuickTaskGetsPastSlowOnes) {
  std::latch release(1);
  std::atomic<bool> ran = false;
  Workers workers(2, 1000);
  for (int i = 0; i < 2; ++i) workers.add([&] { release.wait(); });
  while (!ran && workers.add([&] { ran = true; }))
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_TRUE(ran);
  release.count_down();
}

}  // namespace
}  // namespace godwit::http
