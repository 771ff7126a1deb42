#include "backend/cpu/products.hpp"

#include <algorithm>

namespace godwit::cpu {
namespace {

/// A task's weights stay in the level-2 cache while the rows pass over them.
constexpr std::int64_t kTaskBytes = 192 << 10;
/// Bounds a task's length, so that the threads finish together. A multiple of the tile's rows.
constexpr int kTaskRows = 132;
/// The single-row kernel reads this many panels side by side.
constexpr int kPanelGroup = 4;

/// Writes the non-zero inputs, then kActiveLookAhead harmless entries. Returns how many are real.
int list_active(const float* in, int size, Active* out) {
  int count = 0;
  for (int i = 0; i < size; ++i) {
    out[count] = {i, in[i]};
    count += static_cast<int>(in[i] != 0);
  }
  std::fill_n(out + count, kActiveLookAhead, Active{0, 0});
  return count;
}

}  // namespace

void Multiplier::run(std::span<const BoundProduct> products) {
  blocks_.clear();
  for (const BoundProduct& product : products) {
    if (product.rows == 0) continue;
    if (product.matrix->spec().use == WeightUse::SparseMatrix) {
      run_sparse(product);
    } else {
      add_dense_tasks(product);
    }
  }
  context_.pool.run(std::ssize(blocks_), [&](std::int64_t task, int thread) {
    DenseBlock block = blocks_[task];
    std::vector<float>& scratch = scratch_[thread];
    const std::size_t needed = is_packed(block.encoding) ? std::size_t{kPanel} * block.inputs : 0;
    if (scratch.size() < needed) scratch.resize(needed);
    block.scratch = scratch.data();
    context_.kernels.dense(block);
  });
}

void Multiplier::add_dense_tasks(const BoundProduct& product) {
  const PackedWeight& matrix = *product.matrix;
  const int fitting = static_cast<int>(kTaskBytes / matrix.panel_bytes());
  const int even_share = ceil_div(matrix.panel_count(), context_.pool.size());
  const int group = product.rows <= 2 ? kPanelGroup : 1;
  const int panels = std::max(group, std::min(fitting, even_share) / group * group);
  for (int row = 0; row < product.rows; row += kTaskRows) {
    for (int panel = 0; panel < matrix.panel_count(); panel += panels) {
      blocks_.push_back({.in = product.in.from(row),
                         .rows = std::min(kTaskRows, product.rows - row),
                         .inputs = matrix.spec().columns,
                         .panels = matrix.panel(panel),
                         .panel_count = std::min(panels, matrix.panel_count() - panel),
                         .encoding = matrix.spec().encoding,
                         .out = product.out.from(row, std::ptrdiff_t{panel} * kPanel),
                         .activation = product.activation,
                         .accumulate = product.accumulate});
    }
  }
}

// Skipping zeros pays at any number of rows here: a trained model's rows are 10% to 15% dense, and
// this kernel does a multiply-add at about half the rate of the dense one.
void Multiplier::run_sparse(const BoundProduct& product) {
  const PackedWeight& matrix = *product.matrix;
  const int inputs = matrix.spec().rows;
  const std::size_t stride = inputs + kActiveLookAhead;
  if (active_.size() < product.rows * stride) active_.resize(product.rows * stride);
  active_counts_.resize(product.rows);
  context_.pool.run(product.rows, [&](std::int64_t row, int) {
    active_counts_[row] = list_active(product.in[row], inputs, &active_[row * stride]);
  });

  const std::int64_t row_blocks = ceil_div(product.rows, kTaskRows);
  context_.pool.run(matrix.panel_count() * row_blocks, [&](std::int64_t task, int) {
    const std::int64_t panel = task / row_blocks;
    const std::int64_t first = task % row_blocks * kTaskRows;
    for (std::int64_t row = first; row < std::min<std::int64_t>(product.rows, first + kTaskRows);
         ++row) {
      context_.kernels.sparse({.active = &active_[row * stride],
                               .count = active_counts_[row],
                               .panel = matrix.panel(static_cast<int>(panel)),
                               .encoding = matrix.spec().encoding,
                               .out = product.out[row] + panel * kSparsePanel,
                               .activation = product.activation,
                               .accumulate = product.accumulate});
    }
  });
}

}  // namespace godwit::cpu
