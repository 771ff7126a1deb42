// Profiles a step on webgpu:0. Each kind of dispatch is timed on its own, cycling through the
// layers, with the barrier that precedes it in a real step.
//
//   bench_webgpu SHAPE LAYERS ENCODING CELL...
//
// ENCODING is F16, Int8, Int6 or NF4, or that of a GGUF file's layers, such as Q4_K.

#include <algorithm>
#include <chrono>

#include <fmt/format.h>

#include "backend/webgpu/device.hpp"
#include "backend/webgpu/executor.hpp"
#include "base/error.hpp"
#include "base/system.hpp"
#include "engine/speed.hpp"
#include "model/random_checkpoint.hpp"

namespace godwit {
namespace {

using webgpu::Dispatch;

double seconds_of(webgpu::Gpu& gpu, const std::vector<Dispatch>& dispatches, int rounds) {
  const auto commands = std::make_shared<webgpu::Commands>();
  commands->recurring = true;
  for (int n = 0; n < rounds; ++n)
    commands->dispatches.insert(commands->dispatches.end(), dispatches.begin(), dispatches.end());
  const auto finish = [&] { return webgpu::Download(gpu, {}).bytes().size(); };
  double best = 1e9;
  for (int attempt = 0; attempt < 3; ++attempt) {
    finish();
    const auto start = std::chrono::steady_clock::now();
    gpu.run(commands);
    finish();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::min(best, taken.count() / rounds);
    if (taken.count() > 0.05) break;
  }
  return best;
}

Step step_of(const Cell& cell) {
  Step step{.decode_rows = cell.tokens == 1 ? cell.batch : 0};
  for (int slot = 0; slot < cell.batch; ++slot) {
    step.runs.push_back(slot * cell.tokens);
    for (int n = 0; n < cell.tokens; ++n)
      step.rows.push_back({slot * cell.tokens + n, slot, n, cell.tokens});
    step.outputs.push_back((slot + 1) * cell.tokens - 1);
  }
  return step;
}

void profile(const LoadedModel& model, const Cell& cell) {
  const Step step = step_of(cell);
  const auto executor = std::static_pointer_cast<webgpu::WebGpuExecutor>(
      model.bind({cell.batch, cell.batch * cell.tokens}));
  const auto recording = executor->recording(step.info());
  const std::vector<Dispatch>& all = recording->stages.front().commands->dispatches;
  executor->describe(step);
  const auto time = [&](const std::vector<Dispatch>& some) {
    const double once = seconds_of(executor->gpu(), some, 1);
    const int rounds = static_cast<int>(0.008 / once);
    return 1e6 * (rounds > 1 ? seconds_of(executor->gpu(), some, rounds) : once);
  };
  // A GPU that has been idle runs at a fraction of its clock rate.
  const int warm_up = static_cast<int>(0.2 / seconds_of(executor->gpu(), all, 1));
  if (warm_up > 0) seconds_of(executor->gpu(), all, warm_up);
  fmt::print("{}: {:.0f} us in {} dispatches\n", cell.name(), time(all), all.size());

  std::vector<std::vector<Dispatch>> kinds;
  for (const Dispatch& dispatch : all) {
    auto kind = std::ranges::find_if(kinds, [&](const std::vector<Dispatch>& others) {
      return others[0].pipeline == dispatch.pipeline && others[0].groups == dispatch.groups;
    });
    (kind == kinds.end() ? kinds.emplace_back() : *kind).push_back(dispatch);
  }
  for (const std::vector<Dispatch>& kind : kinds) {
    fmt::print("  {:<15}{:>12}{:>4} ×{:>9.1f} us\n", kind[0].kernel,
               fmt::format("{}", fmt::join(kind[0].groups, "×")), kind.size(),
               time(kind) / static_cast<double>(kind.size()));
  }
}

void run(const std::vector<std::string>& arguments) {
  const auto shapes = released_shapes();
  const auto found = arguments.size() < 4
                         ? shapes.end()
                         : std::ranges::find(shapes, arguments[0], &ModelShape::name);
  if (found == shapes.end() || !encoding_named(arguments[2]))
    fail(ErrorCode::InvalidArgument, "usage: bench_webgpu SHAPE LAYERS ENCODING CELL...");
  ModelShape shape = *found;
  shape.info.layers = std::stoi(arguments[1]);
  const Encoding encoding = *encoding_named(arguments[2]);
  if (encoding > Encoding::SF4) shape.gguf = encoding;
  const auto as = [&](Encoding scheme) { return encoding == scheme ? kAllLayers : 0; };
  const LoadOptions options{.threads = usable_cpu_count(),
                            .quantisation = {.int8 = as(Encoding::Int8),
                                             .nf4 = as(Encoding::NF4),
                                             .sf4 = as(Encoding::SF4),
                                             .int6 = as(Encoding::Int6)}};
  const LoadedModel model =
      load_model(random_checkpoint(shape, options.threads), webgpu::open(0), options);
  for (const std::string& text : std::span(arguments).subspan(3)) {
    const std::optional<Cell> cell = Cell::parse(text);
    if (!cell) fail(ErrorCode::InvalidArgument, "{} is no cell such as 8x1", text);
    profile(model, *cell);
  }
}

}  // namespace
}  // namespace godwit

int main(int argc, char** argv) try {
  godwit::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
