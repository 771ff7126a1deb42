#pragma once

#include <latch>
#include <string>

#include "godwit/jobs/inference.hpp"

namespace godwit::jobs {

/// A model that is nothing like RWKV.
struct Counter {
  std::string device;
  int calls = 0;

  static Counter init(int calls, const std::string& device) {
    if (calls < 0) throw Error(ErrorCode::InvalidArgument, "a negative count");
    return {device, calls};
  }
};

template <class Handler>
auto serve(Handler handler, const Limits& limits = {}) {
  return Builder<Counter>::with_model({}).build(std::move(handler), limits);
}

inline constexpr int kEndless = 1 << 30;

inline void count(In<int> last, const OutStream<std::string>& out) {
  for (int i = 1; i <= last.value && out.emit(std::to_string(i));) ++i;
}

inline Async count_async(In<int> last, OutStream<std::string> out) {
  for (int i = 1; i <= last.value; ++i) {
    co_await out.room();
    if (!out.emit(std::to_string(i))) break;
  }
}

/// Holds a handler, whatever its cancel token says, until the test lets it go.
struct Gate {
  std::latch reached{1}, opened{1};

  void pass() {
    reached.count_down();
    opened.wait();
  }
};

}  // namespace godwit::jobs
