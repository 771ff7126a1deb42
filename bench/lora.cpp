// How fast a LoRA merges, on one feed-forward matrix of a 7B model.
//
// Usage: bench_lora [THREADS]

#include <chrono>
#include <cstdlib>

#include <fmt/core.h>

#include "model/lora_merge.hpp"

namespace godwit {
namespace {

TensorView matrix(std::int64_t rows, std::int64_t columns) {
  return TensorView::contiguous(DType::BF16, {rows, columns},
                                Bytes::own(std::vector(rows * columns, to_bfloat16(0.01F))));
}

void measure(std::int64_t rank, int threads) {
  constexpr std::int64_t kRows = 16384;
  constexpr std::int64_t kColumns = 4096;
  const TensorView base = matrix(kRows, kColumns);
  const TensorView up = matrix(kRows, rank);
  const TensorView down = matrix(rank, kColumns);
  double best = 1e9;
  for (int round = 0; round < 3; ++round) {
    const auto start = std::chrono::steady_clock::now();
    add_product(base, 2, up, down, threads);
    best = std::min(
        best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  fmt::print("rank {}, {} threads: {:.0f} M weights/s\n", rank, threads,
             kRows * kColumns / best / 1e6);
}

}  // namespace
}  // namespace godwit

int main(int argc, char** argv) {
  const int threads = argc > 1 ? std::max(std::atoi(argv[1]), 1) : 1;
  for (const int rank : {8, 64}) godwit::measure(rank, threads);
}
