#include "backend/cpu/weight.hpp"

#include <algorithm>

#include "base/dtype.hpp"

namespace godwit::cpu {

static_assert(Weight::kRowBlock % kPanel == 0);

PackedWeight::PackedWeight(std::shared_ptr<Context> context, WeightSpec spec)
    : context_(std::move(context)), spec_(std::move(spec)), panel_bytes_(spec_.bytes()) {
  if (spec_.use == WeightUse::Matrix) {
    panel_count_ = ceil_div(spec_.rows, kPanel);
    panel_bytes_ = spec_.columns * row_bytes(spec_.encoding, kPanel);
  } else if (spec_.use == WeightUse::SparseMatrix) {
    panel_count_ = ceil_div(spec_.columns, kSparsePanel);
    panel_bytes_ = spec_.rows * row_bytes(spec_.encoding, kSparsePanel);
  }
  memory_ = context_->arena.allocate(panel_count_ * panel_bytes_);
}

/// Stores up to kPanel rows.
template <class T>
void PackedWeight::pack(const T* rows, int first_row, int count) {
  const std::ptrdiff_t columns = spec_.columns;
  T* packed = reinterpret_cast<T*>(memory_.get());
  if (spec_.use == WeightUse::Matrix) {
    T* panel = packed + first_row * columns;
    for (std::ptrdiff_t column = 0; column < columns; ++column) {
      for (int row = 0; row < count; ++row)
        panel[column * kPanel + row] = rows[row * columns + column];
    }
  } else if (spec_.use == WeightUse::SparseMatrix) {
    for (std::ptrdiff_t column = 0; column < columns; column += kSparsePanel) {
      T* panel = packed + column * spec_.rows;
      for (std::ptrdiff_t row = 0; row < count; ++row) {
        std::copy_n(rows + row * columns + column,
                    std::min<std::ptrdiff_t>(kSparsePanel, columns - column),
                    panel + (first_row + row) * kSparsePanel);
      }
    }
  } else {
    std::copy_n(rows, count * columns, packed + first_row * columns);
  }
}

void PackedWeight::write(int first_row, std::span<const std::byte> rows) {
  const std::int64_t stride = row_bytes(spec_.encoding, spec_.columns);
  const auto count = static_cast<int>(std::ssize(rows) / stride);
  // One stretch for each thread, so that they do not wait for the same page fault.
  const int stretch = round_up(ceil_div(count, context_->pool.size()), kPanel);
  context_->pool.run(ceil_div(count, stretch), [&](std::int64_t task, int) {
    const int begin = static_cast<int>(task) * stretch;
    for (int row = begin; row < std::min(count, begin + stretch); row += kPanel) {
      const std::byte* from = rows.data() + row * stride;
      const int some = std::min(kPanel, count - row);
      if (spec_.encoding == Encoding::F16) {
        pack(reinterpret_cast<const Half*>(from), first_row + row, some);
      } else {
        pack(reinterpret_cast<const float*>(from), first_row + row, some);
      }
    }
  });
}

void PackedWeight::read_row(int row, float* out) const {
  decode_row(spec_.encoding, memory_.get() + row * row_bytes(spec_.encoding, spec_.columns),
             std::span(out, spec_.columns));
}

}  // namespace godwit::cpu
