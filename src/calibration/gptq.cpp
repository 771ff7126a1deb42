#include "calibration/gptq.hpp"

#include <numeric>

#include "base/host_memory.hpp"
#include "base/integer.hpp"
#include "calibration/scale_search.hpp"

namespace godwit {
namespace {

constexpr int kTileRows = 128;

/// Fits up to kTileRows rows side by side.
class TileFit {
 public:
  TileFit(const FitProblem& problem, Encoding encoding, std::int64_t first_row, int rows,
          std::byte* out)
      : errors_(*problem.errors),
        encoding_(encoding),
        layout_(quant_layout_of(encoding)),
        grid_(encoding),
        rows_(rows),
        columns_(problem.weights.shape[1]),
        padded_(round_up(columns_, kStrip)),
        out_(out),
        weights_(rows * padded_),
        codes_(weights_.size(), static_cast<std::uint8_t>(grid_.nearest_code(0))),
        levels_(padded_ / group_size(layout_) * kTileRows) {
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::span values(&weights_[row * padded_], columns_);
      problem.weights.read((first_row + row) * columns_, values);
      problem.scaling.apply(first_row + row, values);
    }
  }

  /// Returns the error.
  double run(cpu::Gemm& gemm) {
    choose_scales();
    for (const ErrorFeedback& block : errors_.blocks) round_block(block, gemm);
    if (errors_.blocks.empty()) {
      for (int column = 0; column < columns_; ++column) round_column(column, gather(column));
    }
    for (std::int64_t row = 0; row < rows_; ++row) {
      QuantisedRowWriter writer = writer_of(row);
      for (std::int64_t first = 0; first < padded_; first += kStrip) {
        writer.set_codes(first / kStrip,
                         std::span(codes_).subspan(row * padded_ + first).first<kStrip>());
      }
    }
    return error_;
  }

 private:
  using Column = std::array<float, kTileRows>;

  [[nodiscard]] QuantisedRowWriter writer_of(std::int64_t row) const {
    return {encoding_, columns_, out_ + row * row_bytes(encoding_, columns_)};
  }

  void choose_scales() {
    std::vector<float> costs = errors_.costs;
    costs.resize(padded_);
    const std::int64_t size = group_size(layout_);
    std::vector<GroupLevels> wanted(layout_.block / size);
    for (std::int64_t row = 0; row < rows_; ++row) {
      QuantisedRowWriter writer = writer_of(row);
      for (std::int64_t first = 0; first < padded_; first += layout_.block) {
        for (std::int64_t n = 0, at = first; n < std::ssize(wanted); ++n, at += size)
          wanted[n] = grid_.search(std::span(&weights_[row * padded_ + at], size), &costs[at]);
        const BlockScales scales(encoding_, wanted);
        scales.write(writer, first / layout_.block);
        for (int n = 0; n < std::ssize(wanted); ++n)
          levels_[(first / size + n) * kTileRows + row] = scales.levels(n);
      }
    }
  }

  [[nodiscard]] Column gather(int column) const {
    Column values{};
    for (std::int64_t row = 0; row < rows_; ++row) values[row] = weights_[row * padded_ + column];
    return values;
  }

  /// Takes the codes nearest to the targets, and returns how far they fall short of the weights.
  Column round_column(int column, const Column& targets) {
    const GroupLevels* levels = &levels_[std::int64_t{column} / group_size(layout_) * kTileRows];
    Column short_by{};
    float squares = 0;
    for (std::int64_t row = 0; row < rows_; ++row) {
      const auto [step, offset] = levels[row];
      const int code = grid_.nearest_code(step == 0 ? 0 : (targets[row] - offset) / step);
      const float value = step * grid_.level(code) + offset;
      codes_[row * padded_ + column] = static_cast<std::uint8_t>(code);
      short_by[row] = weights_[row * padded_ + column] - value;
      squares += (targets[row] - value) * (targets[row] - value);
    }
    error_ += double{squares} * errors_.costs[column];
    return short_by;
  }

  /// A batch of columns passes its errors on among itself, and then to the rest in one GEMM.
  void round_block(const ErrorFeedback& block, cpu::Gemm& gemm) {
    constexpr int kBatch = 64;
    const auto size = static_cast<int>(block.order.size());
    std::vector<Column> targets(size);
    for (int j = 0; j < size; ++j) targets[j] = gather(block.order[j]);
    std::vector<Column> short_by(kBatch);
    for (int end = size; end > 0; end -= kBatch) {
      const int first = std::max(end - kBatch, 0);
      for (int j = end - 1; j >= first; --j) {
        Column target = targets[j];
        for (int k = j + 1; k < end; ++k) {
          const float share = block.shares[j * size + k];
          const Column& later = short_by[k - first];
          for (int row = 0; row < kTileRows; ++row) target[row] += share * later[row];
        }
        short_by[j - first] = round_column(block.order[j], target);
      }
      gemm.add({&block.shares[first], size}, {short_by[0].data(), kTileRows},
               {targets[0].data(), kTileRows}, first, end - first, kTileRows);
    }
  }

  const ErrorModel& errors_;
  Encoding encoding_;
  const QuantLayout& layout_;
  LevelGrid grid_;
  int rows_;
  std::int64_t columns_;
  std::int64_t padded_;
  std::byte* out_;
  std::vector<float> weights_;       ///< [row][padded column]
  std::vector<std::uint8_t> codes_;  ///< The same.
  std::vector<GroupLevels> levels_;  ///< [group][row]
  double error_ = 0;
};

}  // namespace

FittedMatrix fit_matrix(const FitProblem& problem, Encoding encoding, std::int64_t rows,
                        GemmPool& pool) {
  const std::int64_t stride = row_bytes(encoding, problem.weights.shape[1]);
  FittedMatrix fitted{encoding, std::vector<std::byte>(rows * stride)};
  // A row's result does not depend on its tile.
  const std::int64_t tile_rows =
      std::min<std::int64_t>(kTileRows, ceil_div(rows, pool.threads.size()));
  std::vector<double> errors(ceil_div(rows, tile_rows));
  pool.threads.run(std::ssize(errors), [&](std::int64_t tile, int thread) {
    const std::int64_t first = tile * tile_rows;
    const auto count = static_cast<int>(std::min(tile_rows, rows - first));
    errors[tile] = TileFit(problem, encoding, first, count, &fitted.rows[first * stride])
                       .run(pool.gemms[thread]);
  });
  fitted.error = std::reduce(errors.begin(), errors.end());
  return fitted;
}

TensorView decoded(const FitProblem& problem, const FittedMatrix& fitted, ThreadPool& threads) {
  const Shape& shape = problem.weights.shape;
  const std::size_t bytes = element_count(shape) * sizeof(float);
  const std::shared_ptr<std::byte> memory = allocate_zeroed(bytes);
  const std::int64_t stride = row_bytes(fitted.encoding, shape[1]);
  threads.run(ceil_div(shape[0], kTileRows), [&](std::int64_t tile, int) {
    for (std::int64_t row = tile * kTileRows; row < std::min(shape[0], (tile + 1) * kTileRows);
         ++row) {
      const std::span values(reinterpret_cast<float*>(memory.get()) + row * shape[1], shape[1]);
      decode_row(fitted.encoding, &fitted.rows[row * stride], values);
      problem.scaling.undo(row, values);
    }
  });
  return TensorView::contiguous(DType::F32, shape, {{memory.get(), bytes}, memory});
}

}  // namespace godwit
