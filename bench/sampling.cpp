// Times sampling and log-probability queries, as the time they add to a step that only copies
// logits.
//
//   bench_sampling [DEVICE [BATCH...]]

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <numbers>
#include <string>

#include <fmt/core.h>

#include "api/devices.hpp"
#include "engine/token_sampler.hpp"

namespace godwit {
namespace {

constexpr int kVocabulary = 65536;
constexpr int kRows = 64;

/// A token's logits are its row of a table: normal numbers, as flat as those of random weights.
std::shared_ptr<Executor> bind_table(Device& device, int batch) {
  Program program;
  const WeightSpec spec{"table", WeightUse::Table, kRows, kVocabulary};
  program.embedding = program.buffer({"row", kVocabulary});
  program.tokens = kVocabulary;
  program.logits = program.buffer({"logits", kVocabulary, RowSet::Outputs});
  program.operations = {Embed{program.add(spec), program.embedding},
                        SelectOutputs{program.embedding, program.logits}};
  Random random(1);
  std::vector<float> values(std::size_t{kRows} * kVocabulary);
  for (float& value : values) {
    const float radius = std::sqrt(-2 * std::log(1 - random.uniform()));
    value = radius * std::cos(2 * std::numbers::pi_v<float> * random.uniform());
  }
  const std::shared_ptr<Weight> table = device.allocate(spec);
  table->write(0, std::as_bytes(std::span(values)));
  return device.bind(program, {table}, {batch, 1});
}

/// The median time of a step in microseconds, with two in flight as in the engine.
double time_steps(Executor& executor, int batch, const Readout& readout) {
  Step step{.decode_rows = batch};
  for (int slot = 0; slot < batch; ++slot) {
    step.rows.push_back({slot % kRows, slot, 0, 1});
    step.runs.push_back(slot);
    step.outputs.push_back(slot);
  }
  const std::array jobs{executor.dispatch(step.info()), executor.dispatch(step.info())};
  constexpr int kSteps = 20;
  std::array<double, 9> rounds{};
  for (double& round : rounds) {
    const auto start = std::chrono::steady_clock::now();
    for (int n = 0; n <= kSteps; ++n) {
      if (n < kSteps) {
        jobs[n % 2]->load(step);
        jobs[n % 2]->submit();
        jobs[n % 2]->finish(readout);
      }
      if (n > 0) jobs[(n - 1) % 2]->back();
    }
    round =
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(rounds);
  return rounds[rounds.size() / 2] / kSteps;
}

Readout samples_of(const Sampling& sampling, int batch) {
  Readout readout;
  for (int slot = 0; slot < batch; ++slot)
    TokenSampler(sampling, 1, slot).add_sample(readout, slot, slot);
  return readout;
}

void run(Device& device, int batch) {
  Penalties penalties{0.3F, 0.3F};
  for (TokenId token = 0; token < 256; ++token) penalties.history.push_back(token * 251);
  Readout queried = samples_of({.temperature = 0}, batch);
  for (int slot = 0; slot < batch; ++slot) queried.queries.push_back({slot, 0, slot, 5});
  const std::vector<std::pair<std::string, Readout>> cases{
      {"greedy", samples_of({.temperature = 0}, batch)},
      {"temperature", samples_of({.temperature = 0.8F}, batch)},
      {"top-p", samples_of({.top_p = 0.9F}, batch)},
      {"top-k, top-p, 256 penalties",
       samples_of({.penalties = penalties, .temperature = 0.8F, .top_k = 40, .top_p = 0.9F},
                  batch)},
      {"ai00's nucleus",
       samples_of({.penalties = penalties, .top_k = 128, .top_p = 0.5F, .temperature_last = true},
                  batch)},
      {"typical", samples_of({.typical_p = 0.5F}, batch)},
      {"mirostat", samples_of({.mirostat = Mirostat{}}, batch)},
      {"greedy, 5 alternatives", queried}};

  const std::shared_ptr<Executor> executor = bind_table(device, batch);
  const double bare = time_steps(*executor, batch, {});
  fmt::print("batch {}: a bare step takes {:.1f} us\n", batch, bare);
  for (const auto& [name, readout] : cases)
    fmt::print("  {:<30}{:>+9.1f} us\n", name, time_steps(*executor, batch, readout) - bare);
}

}  // namespace
}  // namespace godwit

int main(int argc, char** argv) try {
  const auto device = godwit::open_device({argc > 1 ? argv[1] : "auto"});
  fmt::print("{}, {}\n", device->info().name, device->info().features);
  if (argc <= 2) godwit::run(*device, 8);
  for (int n = 2; n < argc; ++n) godwit::run(*device, std::clamp(std::stoi(argv[n]), 1, 1024));
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
