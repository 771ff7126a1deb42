// The peak of anonymous host memory while a model loads and runs, against its budget: 1.15 times
// the weights kept on the host, plus the largest tensor, plus 256 MB. For Linux.
//
//   bench_load_memory MODEL [DEVICE [nf4]]

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include <fmt/core.h>

#include "api/models.hpp"
#include "base/system.hpp"
#include "process.hpp"
#include "runtime/runtime.hpp"

namespace godwit {
namespace {

int run(std::span<char*> arguments) {
  std::atomic<std::uint64_t> peak = 0;
  const std::jthread watcher([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
      peak = std::max(peak.load(), anonymous_bytes());
    }
  });

  const auto start = std::chrono::steady_clock::now();
  const Checkpoint checkpoint = open_model(arguments[0]).checkpoint;
  LoadOptions options{.threads = usable_cpu_count()};
  if (arguments.size() > 2) options.quantisation.nf4 = kAllLayers;
  const LoadedModel model =
      load_model(checkpoint, open_device({arguments.size() > 1 ? arguments[1] : "cpu"}), options);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  Runtime runtime(model, options.capacity);
  Input input{{{0, std::deque<Token>(options.capacity.chunk_size, 1)}}};
  runtime.infer(input);

  std::uint64_t largest = 0;
  for (const auto& [name, tensor] : checkpoint.tensors())
    largest = std::max<std::uint64_t>(largest, 2 * element_count(tensor.shape));
  const std::uint64_t kept =
      model.device->info().kind == DeviceKind::Cpu ? model.definition.program.weight_bytes() : 0;
  const std::uint64_t budget = kept + kept * 15 / 100 + largest + 256'000'000;
  fmt::print("loaded in {:.1f} s; {} MB of weights on the host; peak {} MB, budget {} MB\n",
             time.count(), kept / 1'000'000, peak / 1'000'000, budget / 1'000'000);
  return peak <= budget ? 0 : 1;
}

}  // namespace
}  // namespace godwit

int main(int argc, char** argv) try {
  if (argc > 1) return godwit::run({argv + 1, argv + argc});
  std::fputs("usage: bench_load_memory MODEL [DEVICE [nf4]]\n", stderr);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
