#include "backend/cpu/products.hpp"

#include <algorithm>
#include <bit>

namespace godwit::cpu {
namespace {

/// Less work than this on inputs is over before other threads could join in.
constexpr int kLeastSharedInputs = 16 << 10;
/// Fewer would not repay reading and unpacking the weights again.
constexpr int kLeastBlockRows = 36;
/// With more, a sparse product waits for arithmetic and not for memory.
constexpr int kMostRowsApart = 16;

/// The size of the fewest even parts that are at most `most`, if that is a multiple of `unit`.
int even_part(int total, int most, int unit = 1) {
  return round_up(ceil_div(total, ceil_div(total, most)), unit);
}

/// The time that one panel takes, in no particular unit. A few rows hide behind its reading.
std::int64_t panel_cost(const DenseMatrix& matrix, int rows) {
  return matrix.panel_bytes + std::int64_t{matrix.inputs} * kPanel * (rows - 1) / 4;
}

/// A power of two, as numbers of threads mostly are.
int segments_of(const SparseMatrix& matrix) {
  constexpr unsigned kLeastInputs = 768;
  return static_cast<int>(std::bit_floor(std::clamp(matrix.inputs / kLeastInputs, 1U, 16U)));
}

}  // namespace

Multiplier::Multiplier(Context& context)
    : context_(context), workspaces_(allocate_zeroed(context.pool.size() * sizeof(Workspace))) {}

Workspace& Multiplier::workspace(int thread) const {
  return reinterpret_cast<Workspace*>(workspaces_.get())[thread];
}

void Multiplier::run(std::span<const BoundProduct> products) {
  dense_.clear();
  staging_used_ = 0;
  for (const BoundProduct& product : products) {
    if (product.rows > 0) product.matrix->sparse() ? run_sparse(product) : add_dense(product);
  }
  if (dense_.empty()) return;
  stage();
  plan();
  context_.pool.run(std::ssize(tasks_), [&](std::int64_t task, int thread) {
    tasks_[task].kernel->multiply(tasks_[task].block, workspace(thread));
  });
}

void Multiplier::add_dense(const BoundProduct& product) {
  const DenseMatrix& matrix = *product.matrix->dense();
  const DenseKernel* kernel = &context_.kernels.dense(matrix, product.rows, product.narrow);
  const auto same = std::ranges::find_if(dense_, [&](const Dense& other) {
    return other.product->in.data == product.in.data && other.kernel == kernel;
  });
  if (same != dense_.end()) return dense_.push_back({&product, kernel, same->offset, false});
  dense_.push_back({&product, kernel, staging_used_, true});
  staging_used_ += (matrix.pieces * product.rows + Staged::kSlackRows) * kernel->row_bytes;
}

Staged Multiplier::staged(const Dense& dense, int row) const {
  return {staging_.get() + dense.offset + row * dense.kernel->row_bytes,
          dense.product->rows * dense.kernel->row_bytes};
}

void Multiplier::stage() {
  if (staging_size_ < staging_used_) {
    staging_ = allocate_zeroed(2 * staging_used_);
    staging_size_ = 2 * staging_used_;
  }
  std::int64_t inputs = 0;
  for (const Dense& dense : dense_)
    inputs += std::int64_t{dense.product->rows} * dense.product->matrix->dense()->inputs;
  const int parts = static_cast<int>(
      std::min<std::int64_t>(ceil_div(inputs, kLeastSharedInputs), dense_.front().product->rows));
  context_.pool.run(parts, [&](std::int64_t part, int) {
    for (const Dense& dense : dense_) {
      if (!dense.stages) continue;
      const BoundProduct& product = *dense.product;
      for (auto row = static_cast<int>(product.rows * part / parts);
           row < product.rows * (part + 1) / parts; ++row) {
        dense.kernel->stage(product.in[row], product.matrix->dense()->inputs, staged(dense, row));
      }
    }
  });
}

// Each task takes a share of the work that is left. So the first are long streams from memory, and
// the last so short that the threads finish together.
void Multiplier::plan() {
  std::int64_t left = 0;
  for (const Dense& dense : dense_) {
    const DenseMatrix& matrix = *dense.product->matrix->dense();
    left += matrix.panels * panel_cost(matrix, dense.product->rows);
  }
  tasks_.clear();
  for (const Dense& dense : dense_) {
    const BoundProduct& product = *dense.product;
    const DenseMatrix& matrix = *product.matrix->dense();
    const int tile = dense.kernel->tile_rows;
    // A task's rows stay in the level-2 cache while the panels pass.
    const auto cached =
        static_cast<int>(context_.kernels.cache_bytes / (matrix.pieces * dense.kernel->row_bytes));
    const int most = std::clamp(cached, kLeastBlockRows, kMostDenseRows) / tile * tile;
    const int block_rows = even_part(product.rows, most, tile);
    for (int row = 0; row < product.rows; row += block_rows) {
      const int rows = std::min(block_rows, product.rows - row);
      const std::int64_t cost = panel_cost(matrix, product.rows) * rows / product.rows;
      for (int first = 0; first < matrix.panels;) {
        const std::int64_t share = left / (2 * cost * context_.pool.size());
        const auto panels = static_cast<int>(
            std::min<std::int64_t>(round_up(share + 1, kMostPanels), matrix.panels - first));
        tasks_.push_back(
            {dense.kernel,
             {&matrix, first, panels, staged(dense, row), rows, product.out.from(row)}});
        first += panels;
        left -= panels * cost;
      }
    }
  }
}

// Skipping zeros pays at any number of rows here: a trained model's rows are 10% to 15% dense, and
// this kernel does a multiply-add at a third to a half of the dense ones' rate.
//
// The inputs are cut into segments, whose sums are added to the output in order. The cut depends on
// the product alone, so the result is the same whichever threads make the sums.
void Multiplier::run_sparse(const BoundProduct& product) {
  const SparseMatrix& matrix = *product.matrix->sparse();
  const int segments = product.out.activation == Activation::None ? segments_of(matrix) : 1;
  list_inputs(product, segments);

  // Memory is quickest in long runs. So a few rows are shared out by segment before they are by
  // output, and blocks are as wide as the threads allow.
  const bool apart = segments > 1 && product.rows <= kMostRowsApart && context_.pool.size() > 1;
  const int rows = even_part(product.rows, kMostSparseRows);
  const int blocks = apart ? segments : ceil_div(product.rows, rows);
  const int spans = ceil_div(matrix.outputs, matrix.span);
  const int most = std::min(Workspace::kSums / rows, kMostSparseOutputs) / matrix.span;
  const int parts =
      std::min(spans, round_up(ceil_div(spans, most), ceil_div(context_.pool.size(), blocks)));
  if (apart) partial_.reserve(segments * rows, matrix.outputs);

  context_.pool.run(std::int64_t{parts} * blocks, [&](std::int64_t task, int thread) {
    const auto part = static_cast<int>(task / blocks);
    const auto block = static_cast<int>(task % blocks);
    const int first = spans * part / parts;
    const auto multiply = [&](int segment, int row, const Output& out) {
      context_.kernels.sparse(
          {&matrix, first, spans * (part + 1) / parts - first,
           &lists_[segment * product.rows + row], std::min(rows, product.rows - row), out},
          workspace(thread));
    };
    const int row = block * rows;
    if (apart) return multiply(block, 0, {partial_.rows().from(row)});
    Output out = product.out.from(row);
    for (int segment = 0; segment < segments; ++segment, out.accumulate = true)
      multiply(segment, row, out);
  });
  if (apart) add_segments(product, segments);
}

void Multiplier::list_inputs(const BoundProduct& product, int segments) {
  const int inputs = product.matrix->sparse()->inputs;
  const int size = round_up(ceil_div(inputs, segments), kActiveRun);
  const std::size_t stride = size + 2 * kActiveGroup;
  lists_.resize(static_cast<std::size_t>(segments) * product.rows);
  if (active_.size() < lists_.size() * stride) active_.resize(lists_.size() * stride);
  context_.pool.run(product.rows, [&](std::int64_t row, int) {
    for (int segment = 0; segment < segments; ++segment) {
      const std::size_t list = segment * std::int64_t{product.rows} + row;
      lists_[list] = context_.kernels.list_active(product.in[row], segment * size,
                                                  std::min(inputs, (segment + 1) * size),
                                                  &active_[list * stride]);
    }
  });
}

void Multiplier::add_segments(const BoundProduct& product, int segments) {
  context_.pool.run(product.rows, [&](std::int64_t row, int) {
    Output out = product.out.from(row);
    for (std::int64_t segment = 0; segment < segments; ++segment, out.accumulate = true) {
      context_.kernels.finish(partial_.rows()[segment * product.rows + row],
                              product.matrix->sparse()->outputs, out);
    }
  });
}

}  // namespace godwit::cpu
