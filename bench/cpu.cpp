// What cpu_speed.py needs beside the two engines. Figures are printed as JSON.
//
//   bench_cpu ceilings THREADS     what the machine can read and compute in a second
//   bench_cpu costs SHAPE          what a token takes of each
//   bench_cpu reading SHAPE        the share of the bandwidth that decoding uses, in each scheme
//   bench_cpu export SHAPE FILE    the weights of `godwit bench --shape`, as GGUF

#include <algorithm>
#include <chrono>
#include <cstring>

#include <fmt/core.h>

#include "api/model_parts.hpp"
#include "base/error.hpp"
#include "base/host_memory.hpp"
#include "base/processor.hpp"
#include "base/system.hpp"
#include "base/thread_pool.hpp"
#include "engine/speed.hpp"
#include "model/definition.hpp"
#include "model/export.hpp"
#include "model/random_checkpoint.hpp"

#if defined(__x86_64__) && defined(__GNUC__)
#include <immintrin.h>

namespace godwit {
namespace {

volatile float sink = 0;

/// Reads four streams at once, which is quicker than one.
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

/// 16-bit products summed into 32 bits, as in the kernels. AVX2 is no faster with 8-bit products.
[[gnu::target("avx2")]] void multiply_integers(int rounds) {
  __m256i x = _mm256_set1_epi16(3);
  __m256i sums[kChains] = {};
  for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll kChains
    for (__m256i& sum : sums) {
      asm volatile("" : "+x"(x));  // Stops the compiler from reusing one product.
      sum = _mm256_add_epi32(sum, _mm256_madd_epi16(x, x));
      asm volatile("" : "+x"(sum));
    }
  }
}

/// Runs `work(thread)` on every thread for half a second, and gives the calls per second.
template <class Work>
double rate(ThreadPool& pool, const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  double calls = 0;
  std::chrono::duration<double> elapsed{};
  for (; elapsed.count() < 0.5;
       elapsed = std::chrono::steady_clock::now() - start, calls += pool.size()) {
    pool.run(pool.size(), [&](std::int64_t task, int) { work(task); });
  }
  return calls / elapsed.count();
}

/// A buffer far larger than any cache, and the threads that read it.
class Reader {
 public:
  explicit Reader(int threads)
      : pool(threads),
        share_(round_up(std::size_t{1200'000'000} / threads, 4096)),
        memory_(allocate_zeroed(share_ * threads)) {
    if (!processor_features().avx2) fail(ErrorCode::Unsupported, "the ceilings are those of AVX2.");
    pool.run(threads, [&](std::int64_t n, int) { std::memset(part(n), 1, share_); });
  }

  double bytes_per_second() {
    return static_cast<double>(share_) *
           rate(pool, [&](std::int64_t n) { read_all(part(n), share_); });
  }

  ThreadPool pool;

 private:
  [[nodiscard]] std::byte* part(std::int64_t n) const { return memory_.get() + n * share_; }

  std::size_t share_;
  std::shared_ptr<std::byte> memory_;
};

void print_ceilings(int threads) {
  constexpr int kRounds = 1 << 22;
  Reader reader(threads);
  ThreadPool& pool = reader.pool;
  const double bytes = reader.bytes_per_second();
  const double floats = rate(pool, [](std::int64_t) { multiply_add(kRounds); });
  const double integers = rate(pool, [](std::int64_t) { multiply_integers(kRounds); });
  fmt::print("{{\"bytes\": {}, \"float_operations\": {}, \"integer_operations\": {}}}\n", bytes,
             floats * kRounds * kChains * 16, integers * kRounds * kChains * 32);
}

/// The bytes and operations per token. Only the active share of the sparse matrices counts.
struct Cost {
  double decode_bytes = 0;
  double decode_operations = 0;
  double prompt_operations = 0;

  Cost(const ModelShape& shape, const Quantisation& quantisation) {
    const Definition definition =
        define_model(random_checkpoint(shape, 1), {.quantisation = quantisation});
    const Program& program = definition.program;
    decode_bytes = static_cast<double>(program.slot_bytes());
    for (std::size_t i = 0; i < program.weights.size(); ++i) {
      const WeightSpec& weight = program.weights[i];
      if (weight.use == WeightUse::Table) continue;
      const double share = weight.use == WeightUse::SparseMatrix ? shape.density : 1;
      decode_bytes += share * static_cast<double>(weight.bytes());
      if (weight.use == WeightUse::Vector) continue;
      const double operations = share * 2 * weight.rows * weight.columns;
      decode_operations += operations;
      if (i < definition.layers.back().weight) prompt_operations += operations;
    }
  }
};

void print_costs(const ModelShape& shape) {
  const Cost plain(shape, {});
  fmt::print("{{\"decode_operations\": {}, \"prompt_operations\": {}}}\n", plain.decode_operations,
             plain.prompt_operations);
}

/// Memory bandwidth drifts within seconds, so it is measured alternately with decode. Each figure
/// is the median over the rounds.
void print_reading(const ModelShape& shape) {
  constexpr int kRounds = 15;
  const auto median = [](std::vector<double> values) {
    std::ranges::sort(values);
    return values[values.size() / 2];
  };
  Reader reader(usable_cpu_count());
  for (const auto& [name, quantisation] : {std::pair("fp16", Quantisation{}),
                                           {"Int8", {.int8 = kAllLayers}},
                                           {"NF4", {.nf4 = kAllLayers}}}) {
    const Model model = random_model(shape, {.device = "cpu", .quantisation = quantisation});
    const double bytes = Cost(shape, quantisation).decode_bytes;
    std::vector<double> ours, most, shares;
    for (int round = 0; round < kRounds; ++round) {
      most.push_back(reader.bytes_per_second());
      ours.push_back(bytes *
                     measure_speed(model.parts().model, {}, {1, 1, 1}, 0.5).tokens_per_second());
      shares.push_back(ours.back() / most.back());
    }
    fmt::print(
        "{{\"scheme\": \"{}\", \"bytes\": {:.3g}, \"ceiling\": {:.3g}, \"share\": {:.2f}}}\n", name,
        median(ours), median(most), median(shares));
  }
}

const ModelShape& shape_named(std::string_view name) {
  const auto shape = std::ranges::find(released_shapes(), name, &ModelShape::name);
  if (shape == released_shapes().end())
    fail(ErrorCode::NotFound, "there is no shape {}. Name one such as 0.1b or 1.5b.", name);
  return *shape;
}

int run(const std::vector<std::string>& words) {
  if (words.size() == 2 && words[0] == "ceilings") {
    print_ceilings(std::max(1, std::stoi(words[1])));
  } else if (words.size() == 2 && words[0] == "costs") {
    print_costs(shape_named(words[1]));
  } else if (words.size() == 2 && words[0] == "reading") {
    print_reading(shape_named(words[1]));
  } else if (words.size() == 3 && words[0] == "export") {
    const int threads = usable_cpu_count();
    export_gguf(random_checkpoint(shape_named(words[1]), threads), {}, words[2], {threads});
  } else {
    fmt::print(
        stderr,
        "usage: bench_cpu ceilings THREADS | costs SHAPE | reading SHAPE | export SHAPE FILE\n");
    return 2;
  }
  return 0;
}

}  // namespace
}  // namespace godwit

int main(int argc, char** argv) try {
  return godwit::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

#else

int main() {
  return std::fputs("bench_cpu measures the ceilings of x86-64 only\n", stderr) < 0 ? 1 : 2;
}

#endif
