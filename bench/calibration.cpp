// Times each stage of `godwit convert --calibrate`, for a few layers of random weights and the most
// text that it takes.
//
//   bench_calibration DEVICE SHAPE LAYERS

#include <algorithm>
#include <chrono>
#include <utility>

#include <fmt/format.h>

#include "api/loading.hpp"
#include "base/error.hpp"
#include "base/random.hpp"
#include "calibration/calibrate.hpp"
#include "model/random_checkpoint.hpp"

namespace godwit {
namespace {

void run(const std::vector<std::string>& arguments) {
  const auto shapes = released_shapes();
  const auto found = arguments.size() != 3
                         ? shapes.end()
                         : std::ranges::find(shapes, arguments[1], &ModelShape::name);
  if (found == shapes.end())
    fail(ErrorCode::InvalidArgument, "usage: bench_calibration DEVICE SHAPE LAYERS");
  ModelShape shape = *found;
  shape.info.layers = std::stoi(arguments[2]);
  const ModelOptions options{.device = arguments[0]};

  Random random(1);
  const auto windows = [&](std::size_t count) {
    std::vector<TokenId> tokens(count * kWindow);
    for (TokenId& token : tokens)
      token = static_cast<TokenId>(random.next() % shape.info.vocabulary);
    return tokens;
  };
  auto start = std::chrono::steady_clock::now();
  std::string doing = "Starting";
  const auto report = [&](const std::string& next) {
    const auto now = std::chrono::steady_clock::now();
    const std::chrono::duration<double> taken = now - std::exchange(start, now);
    fmt::print(stderr, "{:<28}{:>8.1f} s\n", std::exchange(doing, next), taken.count());
  };
  calibrate(random_checkpoint(shape, thread_count(options)), {windows(128), windows(16)},
            *choose_device(options), {.threads = thread_count(options), .report = report});
  report("");
}

}  // namespace
}  // namespace godwit

int main(int argc, char** argv) try {
  godwit::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
