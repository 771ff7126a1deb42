#include "calibration/hessian.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.hpp"
#include "base/integer.hpp"

namespace godwit {
namespace {

double dot_of(const double* a, const double* b, std::ptrdiff_t size) {
  constexpr std::ptrdiff_t kChains = 8;
  std::array<double, kChains> sums{};
  std::ptrdiff_t first = 0;
  for (; first + kChains <= size; first += kChains) {
    for (std::ptrdiff_t i = 0; i < kChains; ++i) sums[i] += a[first + i] * b[first + i];
  }
  return std::inner_product(a + first, a + size, b + first, std::reduce(sums.begin(), sums.end()));
}

/// Replaces a lower triangle with its Cholesky factor.
void factorise(std::vector<double>& matrix, std::ptrdiff_t size) {
  for (std::ptrdiff_t k = 0; k < size; ++k) {
    double* row = &matrix[k * size];
    for (std::ptrdiff_t j = 0; j < k; ++j)
      row[j] = (row[j] - dot_of(row, &matrix[j * size], j)) / matrix[j * size + j];
    row[k] = std::sqrt(row[k] - dot_of(row, row, k));
    if (!std::isnormal(row[k]))
      fail(ErrorCode::Numeric, "a matrix's inputs are not finite on this text. Try --device cpu.");
  }
}

}  // namespace

Hessian::Hessian(int channels)
    : channels_(channels),
      pitch_(round_up(std::min(channels, kBlock), cpu::kPanel)),
      sums_(channels * pitch_) {}

void Hessian::add(std::span<Hessian> hessians, std::span<const HostRows> buffers, GemmPool& pool) {
  constexpr int kBand = 256;
  std::vector<std::pair<std::size_t, int>> bands;
  for (std::size_t n = 0; n < hessians.size(); ++n) {
    hessians[n].rows_ += std::ssize(buffers[n]);
    for (int first = 0; first < hessians[n].channels_; first += kBand) bands.emplace_back(n, first);
  }
  pool.threads.run(std::ssize(bands), [&](std::int64_t task, int thread) {
    const auto [n, first] = bands[task];
    Hessian& own = hessians[n];
    const HostRows& rows = buffers[n];
    const auto stride = static_cast<std::ptrdiff_t>(rows.stride);
    const int block = first / kBlock * kBlock;
    const int end = std::min(own.channels_, first + kBand);
    pool.gemms[thread].add({rows.data + first, 1, stride}, {rows.data + block, stride},
                           {&own.sums_[first * own.pitch_], own.pitch_}, end - first,
                           static_cast<int>(rows.size()), end - block);
  });
}

double Hessian::mean(int a, int b) const {
  return sums_[std::max(a, b) * pitch_ + std::min(a, b) % kBlock] / static_cast<double>(rows_);
}

ErrorModel::ErrorModel(const Hessian& hessian, std::span<const float> factors, ThreadPool& threads)
    : costs(hessian.channels()), blocks(ceil_div(hessian.channels(), Hessian::kBlock)) {
  // Damping keeps the fit from relying on what holds only in this text.
  constexpr double kDamping = 0.05;
  const auto product = [&](int a, int b) {
    return hessian.mean(a, b) / (factors.empty() ? 1 : double{factors[a]} * factors[b]);
  };
  std::vector<double> energies(costs.size());
  for (int i = 0; i < hessian.channels(); ++i) energies[i] = product(i, i);
  std::vector<double> lively = energies;
  std::erase_if(lively, [](double energy) { return !(energy > 0); });
  std::ranges::sort(lively);
  const double typical = lively.empty() ? 1 : lively[lively.size() / 2];

  threads.run(std::ssize(blocks), [&](std::int64_t index, int) {
    ErrorFeedback& block = blocks[index];
    const auto first = static_cast<int>(index * Hessian::kBlock);
    const std::ptrdiff_t size = std::min(Hessian::kBlock, hessian.channels() - first);
    block.order.resize(size);
    std::iota(block.order.begin(), block.order.end(), first);
    std::ranges::stable_sort(block.order, {},
                             [&](int i) { return energies[i] > 0 ? energies[i] : 0; });
    std::vector<double> lower(size * size);
    for (std::ptrdiff_t k = 0; k < size; ++k) {
      for (std::ptrdiff_t j = 0; j <= k; ++j)
        lower[k * size + j] = product(block.order[k], block.order[j]) / typical;
      lower[k * size + k] += kDamping * (1 + lower[k * size + k]);
    }
    factorise(lower, size);
    block.shares.resize(size * size);
    for (std::ptrdiff_t j = 0; j < size; ++j) {
      const double own = lower[j * size + j];
      costs[block.order[j]] = static_cast<float>(own * own);
      for (std::ptrdiff_t k = j + 1; k < size; ++k)
        block.shares[j * size + k] = static_cast<float>(lower[k * size + j] / own);
    }
  });
}

}  // namespace godwit
