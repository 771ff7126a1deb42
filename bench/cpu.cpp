// Sets the CPU back end against the machine's ceilings, all measured in turn in one run.
//
//   bench_cpu [SHAPE]

#include <algorithm>
#include <chrono>
#include <cstring>

#include <fmt/core.h>

#include "backend/cpu/device.hpp"
#include "base/host_memory.hpp"
#include "base/system.hpp"
#include "base/thread_pool.hpp"
#include "engine/speed.hpp"
#include "model/random_checkpoint.hpp"

#if defined(__x86_64__) && defined(__GNUC__)
#include <immintrin.h>

namespace godwit {
namespace {

volatile float sink = 0;

/// Four streams at once, which is quicker than one.
[[gnu::target("avx2")]] void read_all(const std::byte* data, std::size_t size) {
  __m256 seen[4] = {};
  for (std::size_t offset = 0; offset < size / 4; offset += sizeof(__m256)) {
    for (std::size_t n = 0; n < 4; ++n) {
      seen[n] = _mm256_or_ps(
          seen[n], _mm256_load_ps(reinterpret_cast<const float*>(data + n * (size / 4) + offset)));
    }
  }
  sink = (seen[0] + seen[1] + seen[2] + seen[3])[0];
}

constexpr int kChains = 12;

[[gnu::target("avx2,fma")]] void multiply_add(int rounds) {
  const __m256 x = _mm256_set1_ps(sink + 0.5F);
  __m256 sums[kChains];
  for (int n = 0; n < kChains; ++n) sums[n] = _mm256_set1_ps(static_cast<float>(n));
  for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll kChains
    for (__m256& sum : sums) sum = _mm256_fmadd_ps(sum, x, x);
  }
  __m256 total = x;
#pragma GCC unroll kChains
  for (const __m256 sum : sums) total += sum;
  sink = total[0];
}

/// Runs `work(thread)` on every thread for a second, and gives the calls per second.
template <class Work>
double rate(ThreadPool& pool, const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  double calls = 0;
  std::chrono::duration<double> elapsed{};
  for (; elapsed.count() < 1;
       elapsed = std::chrono::steady_clock::now() - start, calls += pool.size()) {
    pool.run(pool.size(), [&](std::int64_t task, int) { work(task); });
  }
  return calls / elapsed.count();
}

/// What a token really costs: only the active share of the sparse matrices counts.
struct Cost {
  double decode_bytes = 0;
  double prompt_flops = 0;

  Cost(const Definition& definition, double density) {
    const Program& program = definition.program;
    decode_bytes = static_cast<double>(program.state_size() * sizeof(float));
    for (std::size_t i = 0; i < program.weights.size(); ++i) {
      const WeightSpec& weight = program.weights[i];
      if (weight.use == WeightUse::Table) continue;
      const double share = weight.use == WeightUse::SparseMatrix ? density : 1;
      decode_bytes += share * static_cast<double>(weight.bytes());
      const bool in_layer = i < definition.layers.back().weight;
      if (in_layer && weight.use != WeightUse::Vector)
        prompt_flops += share * 2 * weight.rows * weight.columns;
    }
  }
};

int run(std::string_view name) {
  const auto shape = std::ranges::find(released_shapes(), name, &ModelShape::name);
  if (shape == released_shapes().end() || cpu::instruction_sets().front() == "portable") {
    fmt::print(stderr, "usage: bench_cpu [0.1b|0.4b|1.5b|...], on a processor with AVX2\n");
    return 2;
  }
  const int threads = usable_cpu_count();
  const LoadedModel model =
      load_model(random_checkpoint(*shape, threads), cpu::open({}), {.threads = threads});
  const Cost cost(model.definition, shape->density);
  fmt::print("{} on {} ({}): {:.0f} MB read a decoded token, {:.3f} GFLOP done a prompt token\n",
             name, model.device->info().name, model.device->info().features,
             cost.decode_bytes / 1e6, cost.prompt_flops / 1e9);

  constexpr int kRounds = 1 << 22;
  const std::size_t share = round_up(std::size_t{1200'000'000} / threads, 4096);
  const std::shared_ptr<std::byte> memory = allocate_zeroed(share * threads);
  std::memset(memory.get(), 1, share * threads);
  ThreadPool pool(threads);
  for (int round = 0; round < 5; ++round) {
    const double bandwidth = static_cast<double>(share) * rate(pool, [&](std::int64_t n) {
                               read_all(memory.get() + n * share, share);
                             });
    const double decode = measure_speed(model, {1, 1}, 256, 2).tokens_per_second();
    const double peak =
        16.0 * kChains * kRounds * rate(pool, [](std::int64_t) { multiply_add(kRounds); });
    const double prompt = measure_speed(model, {1, 512}, 256, 2).tokens_per_second();
    fmt::print(
        "1x1 {:6.1f} tokens/s, {:3.0f}% of {:.1f} GB/s    1x512 {:6.1f} tokens/s, {:3.0f}% of "
        "{:.0f} GFLOP/s\n",
        decode, 100 * decode * cost.decode_bytes / bandwidth, bandwidth / 1e9, prompt,
        100 * prompt * cost.prompt_flops / peak, peak / 1e9);
  }
  return 0;
}

}  // namespace
}  // namespace godwit

int main(int argc, char** argv) try {
  return godwit::run(argc > 1 ? argv[1] : "0.1b");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

#else

int main() {
  return std::fputs("bench_cpu measures the ceilings of x86-64 only\n", stderr) < 0 ? 1 : 2;
}

#endif
