#include "model/lora_merge.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/host_memory.hpp"
#include "base/integer.hpp"
#include "base/processor.hpp"
#include "base/thread_pool.hpp"

namespace godwit {
namespace {

/// The columns of a panel: few enough that a panel of rank 64 fits the L1 cache.
constexpr std::int64_t kPanel = 128;
constexpr std::int64_t kDepth = 8;  ///< The terms added in one pass over a panel's sums.
constexpr std::int64_t kTaskRows = 32;

/// [rank, in] as [panel, padded rank, kPanel], filled up with zeros.
std::vector<float> in_panels(const TensorView& down, std::int64_t padded_rank) {
  const std::int64_t columns = down.shape[1];
  std::vector<float> panels(round_up(columns, kPanel) * padded_rank);
  for (std::int64_t column = 0; column < columns; column += kPanel) {
    for (std::int64_t r = 0; r < down.shape[0]; ++r) {
      down.read(r * columns + column, std::span(&panels[column * padded_rank + r * kPanel],
                                                std::min(kPanel, columns - column)));
    }
  }
  return panels;
}

void add_panel(float factor, std::span<const float> up, const float* panel, std::span<float> out) {
  std::array<float, kPanel> sums{};
  for (std::int64_t first = 0; first < std::ssize(up); first += kDepth, panel += kDepth * kPanel) {
    std::array<float, kDepth> weights{};
    std::copy_n(&up[first], kDepth, weights.begin());
    // With the columns outside and a fixed depth inside, compilers vectorise along the columns.
    for (std::int64_t i = 0; i < kPanel; ++i) {
      for (std::int64_t r = 0; r < kDepth; ++r) sums[i] += weights[r] * panel[r * kPanel + i];
    }
  }
  for (std::size_t i = 0; i < out.size(); ++i) out[i] += factor * sums[i];
}

#if defined(__x86_64__) && defined(__GNUC__)
/// The same loop compiled for AVX2. It uses no FMA, so the results are bit-identical.
[[gnu::target("avx2"), gnu::flatten]] void add_panel_avx2(float factor, std::span<const float> up,
                                                          const float* panel,
                                                          std::span<float> out) {
  add_panel(factor, up, panel, out);
}

auto best_add_panel() { return processor_features().avx2 ? add_panel_avx2 : add_panel; }
#else
auto best_add_panel() { return add_panel; }
#endif

}  // namespace

TensorView add_product(const TensorView& base, float factor, const TensorView& up,
                       const TensorView& down, int threads) {
  const std::int64_t rows = base.shape[0];
  const std::int64_t columns = base.shape[1];
  const std::int64_t rank = round_up(up.shape[1], kDepth);
  std::vector<float> ups(rows * rank);
  for (std::int64_t row = 0; row < rows; ++row)
    up.read(row * up.shape[1], std::span(&ups[row * rank], up.shape[1]));
  const std::vector<float> panels = in_panels(down, rank);
  // Unlike a vector's, these pages are first touched by the threads that fill them.
  const std::shared_ptr<std::byte> memory = allocate_zeroed(rows * columns * sizeof(float));
  const std::span result(reinterpret_cast<float*>(memory.get()), rows * columns);

  const auto add = best_add_panel();
  const std::int64_t tasks = ceil_div(rows, kTaskRows);
  ThreadPool pool(static_cast<int>(std::clamp<std::int64_t>(tasks, 1, std::max(threads, 1))));
  pool.run(tasks, [&](std::int64_t task, int) {
    const std::int64_t first = task * kTaskRows;
    const std::int64_t end = std::min(rows, first + kTaskRows);
    base.read(first * columns, result.subspan(first * columns, (end - first) * columns));
    for (std::int64_t column = 0; column < columns; column += kPanel) {
      for (std::int64_t row = first; row < end; ++row) {
        add(factor, std::span(ups).subspan(row * rank, rank), &panels[column * rank],
            result.subspan(row * columns + column, std::min(kPanel, columns - column)));
      }
    }
  });
  return TensorView::contiguous(DType::F32, base.shape, {std::as_bytes(result), memory});
}

TensorView with_row_lengths(const TensorView& matrix, const TensorView& magnitudes) {
  std::vector<float> values = matrix.to_floats();
  const std::vector<float> lengths = magnitudes.to_floats();
  for (std::int64_t i = 0; i < matrix.shape[0]; ++i) {
    const std::span row = std::span(values).subspan(i * matrix.shape[1], matrix.shape[1]);
    const double squares = std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
    const auto gain = static_cast<float>(squares == 0 ? 0 : lengths[i] / std::sqrt(squares));
    for (float& value : row) value *= gain;
  }
  return TensorView::contiguous(DType::F32, matrix.shape, Bytes::own(std::move(values)));
}

TensorView repeat_rows(const TensorView& tile, std::int64_t rows) {
  const std::vector<float> once = tile.to_floats();
  std::vector<float> values(rows * tile.shape[1]);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = once[i % once.size()];
  return TensorView::contiguous(DType::F32, {rows, tile.shape[1]}, Bytes::own(std::move(values)));
}

TensorView identity_matrix(std::int64_t size) {
  std::vector<float> values(size * size);
  for (std::int64_t i = 0; i < size; ++i) values[i * size + i] = 1;
  return TensorView::contiguous(DType::F32, {size, size}, Bytes::own(std::move(values)));
}

TensorView weighted_sum(float a_share, const TensorView& a, float b_share, const TensorView& b) {
  std::vector<float> sum = a.to_floats();
  const std::vector<float> other = b.to_floats();
  for (std::size_t i = 0; i < sum.size(); ++i) sum[i] = a_share * sum[i] + b_share * other[i];
  return TensorView::contiguous(DType::F32, a.shape, Bytes::own(std::move(sum)));
}

TensorView repeat_for_channels(const TensorView& per_head, std::int64_t head_size) {
  return {DType::F32,
          {element_count(per_head.shape), head_size},
          {1, 0},
          Bytes::own(per_head.to_floats())};
}

}  // namespace godwit
