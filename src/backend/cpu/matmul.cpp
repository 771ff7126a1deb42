#include "backend/cpu/matmul.hpp"

#include <algorithm>
#include <bit>

namespace godwit::cpu {
namespace {

/// Staging fewer inputs than this ends before other threads could wake up.
constexpr int kLeastSharedInputs = 16 << 10;
/// A block of fewer rows would not repay reading and dequantising the weights again.
constexpr int kLeastBlockRows = 36;
/// With more rows, a sparse matmul is compute-bound rather than memory-bound.
constexpr int kMostRowsApart = 16;

/// Splits `total` into the fewest equal parts of at most `most`, and returns a part's size rounded
/// up to `unit`. `most` must be a multiple of `unit`.
int even_part(int total, int most, int unit = 1) {
  return round_up(ceil_div(total, ceil_div(total, most)), unit);
}

/// Estimates one panel's time, in arbitrary units. With few rows, reading the weights dominates.
std::int64_t panel_cost(const DenseMatrix& matrix, int rows) {
  return matrix.panel_bytes + std::int64_t{matrix.inputs} * kPanel * (rows - 1) / 4;
}

/// The split-K factor. It is a power of two, as thread counts usually are.
int segments_of(const SparseMatrix& matrix) {
  constexpr unsigned kLeastInputs = 768;
  return static_cast<int>(std::bit_floor(std::clamp(matrix.inputs / kLeastInputs, 1U, 16U)));
}

}  // namespace

MatMulRunner::MatMulRunner(Context& context)
    : context_(context), workspaces_(allocate_zeroed(context.pool.size() * sizeof(Workspace))) {}

Workspace& MatMulRunner::workspace(int thread) const {
  return reinterpret_cast<Workspace*>(workspaces_.get())[thread];
}

void MatMulRunner::run(std::span<const BoundMatMul> matmuls) {
  dense_.clear();
  staging_used_ = 0;
  for (const BoundMatMul& matmul : matmuls) {
    if (matmul.rows > 0) matmul.matrix->sparse() ? run_sparse(matmul) : add_dense(matmul);
  }
  if (dense_.empty()) return;
  stage();
  plan();
  context_.pool.run(std::ssize(tasks_), [&](std::int64_t task, int thread) {
    tasks_[task].kernel->multiply(tasks_[task].block, workspace(thread));
  });
}

void MatMulRunner::add_dense(const BoundMatMul& matmul) {
  const DenseMatrix& matrix = *matmul.matrix->dense();
  const DenseKernel* kernel = &context_.kernels.dense(matrix, matmul.rows, matmul.narrow);
  const auto same = std::ranges::find_if(dense_, [&](const Dense& other) {
    return other.matmul->in.data == matmul.in.data && other.kernel == kernel;
  });
  if (same != dense_.end()) return dense_.push_back({&matmul, kernel, same->offset, false});
  dense_.push_back({&matmul, kernel, staging_used_, true});
  staging_used_ += (matrix.pieces * matmul.rows + Staged::kSlackRows) * kernel->row_bytes;
}

Staged MatMulRunner::staged(const Dense& dense, int row) const {
  return {staging_.get() + dense.offset + row * dense.kernel->row_bytes,
          dense.matmul->rows * dense.kernel->row_bytes};
}

void MatMulRunner::stage() {
  if (staging_size_ < staging_used_) {
    staging_ = allocate_zeroed(2 * staging_used_);
    staging_size_ = 2 * staging_used_;
  }
  std::int64_t inputs = 0;
  for (const Dense& dense : dense_)
    inputs += std::int64_t{dense.matmul->rows} * dense.matmul->matrix->dense()->inputs;
  const int parts = static_cast<int>(
      std::min<std::int64_t>(ceil_div(inputs, kLeastSharedInputs), dense_.front().matmul->rows));
  context_.pool.run(parts, [&](std::int64_t part, int) {
    for (const Dense& dense : dense_) {
      if (!dense.stages) continue;
      const BoundMatMul& matmul = *dense.matmul;
      for (auto row = static_cast<int>(matmul.rows * part / parts);
           row < matmul.rows * (part + 1) / parts; ++row) {
        dense.kernel->stage(matmul.in[row], matmul.matrix->dense()->inputs, staged(dense, row));
      }
    }
  });
}

// Guided scheduling: each task takes a share of the remaining work. Early tasks are long streams
// from memory, and late ones are short enough for the threads to finish together.
void MatMulRunner::plan() {
  std::int64_t left = 0;
  for (const Dense& dense : dense_) {
    const DenseMatrix& matrix = *dense.matmul->matrix->dense();
    left += matrix.panels * panel_cost(matrix, dense.matmul->rows);
  }
  tasks_.clear();
  for (const Dense& dense : dense_) {
    const BoundMatMul& matmul = *dense.matmul;
    const DenseMatrix& matrix = *matmul.matrix->dense();
    const int tile = dense.kernel->tile_rows;
    // A task's rows stay in the L2 cache while the panels stream past.
    const auto cached =
        static_cast<int>(context_.kernels.cache_bytes / (matrix.pieces * dense.kernel->row_bytes));
    const int most = std::clamp(cached, kLeastBlockRows, kMostDenseRows) / tile * tile;
    const int block_rows = even_part(matmul.rows, most, tile);
    for (int row = 0; row < matmul.rows; row += block_rows) {
      const int rows = std::min(block_rows, matmul.rows - row);
      const std::int64_t cost = panel_cost(matrix, matmul.rows) * rows / matmul.rows;
      for (int first = 0; first < matrix.panels;) {
        const std::int64_t share = left / (2 * cost * context_.pool.size());
        const auto panels = static_cast<int>(
            std::min<std::int64_t>(round_up(share + 1, kMostPanels), matrix.panels - first));
        tasks_.push_back(
            {dense.kernel,
             {&matrix, first, panels, staged(dense, row), rows, matmul.out.from(row)}});
        first += panels;
        left -= panels * cost;
      }
    }
  }
}

// Skipping zeros pays at any number of rows: a trained model's rows are 10% to 15% dense, and this
// kernel runs at a third to a half of the dense kernels' multiply-add rate.
//
// The inputs are cut into segments (split-K), whose sums are added to the output in order. The cut
// depends on the matmul alone, so the result does not depend on the threads.
void MatMulRunner::run_sparse(const BoundMatMul& matmul) {
  const SparseMatrix& matrix = *matmul.matrix->sparse();
  const int segments = matmul.out.activation == Activation::None ? segments_of(matrix) : 1;
  list_inputs(matmul, segments);

  // Long sequential reads are fastest. So with few rows, threads divide the segments before they
  // divide the outputs, and blocks are as wide as the thread count allows.
  const bool apart = segments > 1 && matmul.rows <= kMostRowsApart && context_.pool.size() > 1;
  // Setting up a group of inputs costs more than a few spans repay, so such blocks are wider.
  const int rows = even_part(matmul.rows, kMostSparseRows / (matrix.across_inputs ? 4 : 1));
  const int blocks = apart ? segments : ceil_div(matmul.rows, rows);
  const int spans = ceil_div(matrix.outputs, matrix.span);
  const int most = std::min(Workspace::kSums / rows, kMostSparseOutputs) / matrix.span;
  const int parts =
      std::min(spans, round_up(ceil_div(spans, most), ceil_div(context_.pool.size(), blocks)));
  if (apart) partial_.reserve(segments * rows, matrix.outputs);

  context_.pool.run(std::int64_t{parts} * blocks, [&](std::int64_t task, int thread) {
    const auto part = static_cast<int>(task / blocks);
    const auto block = static_cast<int>(task % blocks);
    const int first = spans * part / parts;
    const auto multiply = [&](int segment, int row, const Epilogue& out) {
      context_.kernels.sparse(
          {&matrix, first, spans * (part + 1) / parts - first, &lists_[segment * matmul.rows + row],
           std::min(rows, matmul.rows - row), out},
          workspace(thread));
    };
    const int row = block * rows;
    if (apart) return multiply(block, 0, {partial_.rows().from(row)});
    Epilogue out = matmul.out.from(row);
    for (int segment = 0; segment < segments; ++segment, out.accumulate = true)
      multiply(segment, row, out);
  });
  if (apart) add_segments(matmul, segments);
}

void MatMulRunner::list_inputs(const BoundMatMul& matmul, int segments) {
  const int inputs = matmul.matrix->sparse()->inputs;
  const int size = round_up(ceil_div(inputs, segments), kActiveRun);
  const std::size_t stride = size + 2 * kActiveGroup;
  lists_.resize(static_cast<std::size_t>(segments) * matmul.rows);
  if (active_.size() < lists_.size() * stride) active_.resize(lists_.size() * stride);
  context_.pool.run(matmul.rows, [&](std::int64_t row, int) {
    for (int segment = 0; segment < segments; ++segment) {
      const std::size_t list = segment * std::int64_t{matmul.rows} + row;
      lists_[list] = context_.kernels.list_active(matmul.in[row], segment * size,
                                                  std::min(inputs, (segment + 1) * size),
                                                  &active_[list * stride]);
    }
  });
}

void MatMulRunner::add_segments(const BoundMatMul& matmul, int segments) {
  context_.pool.run(matmul.rows, [&](std::int64_t row, int) {
    Epilogue out = matmul.out.from(row);
    for (std::int64_t segment = 0; segment < segments; ++segment, out.accumulate = true) {
      context_.kernels.finish(partial_.rows()[segment * matmul.rows + row],
                              matmul.matrix->sparse()->outputs, out);
    }
  });
}

}  // namespace godwit::cpu
