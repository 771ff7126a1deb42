#include "backend/cpu/weight.hpp"

#include <algorithm>

namespace godwit::cpu {

static_assert(Weight::kRowBlock % kPanel == 0);

CpuWeight::CpuWeight(std::shared_ptr<Context> context, WeightSpec spec)
    : context_(std::move(context)),
      spec_(std::move(spec)),
      memory_(context_->arena.allocate(footprint(spec_, context_->kernels))) {
  if (SparseMatrix::suits(spec_)) {
    sparse_.emplace(spec_, context_->kernels.lanes).data = memory_.get();
  } else if (spec_.use == WeightUse::Matrix) {
    dense_.emplace(spec_).data = memory_.get();
  }
}

std::int64_t CpuWeight::footprint(const WeightSpec& spec, const Kernels& kernels) {
  if (SparseMatrix::suits(spec)) return SparseMatrix(spec, kernels.lanes).bytes();
  if (spec.use == WeightUse::Matrix) return DenseMatrix(spec).bytes();
  return spec.bytes();
}

void CpuWeight::write(int first_row, std::span<const std::byte> rows) {
  const std::int64_t stride = row_bytes(spec_.encoding, spec_.columns);
  const auto count = static_cast<int>(std::ssize(rows) / stride);
  // One contiguous range per thread, so that threads do not wait for the same page fault.
  const int stretch = round_up(ceil_div(count, context_->pool.size()), kPanel);
  context_->pool.run(ceil_div(count, stretch), [&](std::int64_t task, int) {
    const int begin = static_cast<int>(task) * stretch;
    for (int row = begin; row < std::min(count, begin + stretch); ++row) {
      const std::byte* from = rows.data() + row * stride;
      if (dense_) {
        dense_->write(first_row + row, from);
      } else if (sparse_ && sparse_->across_inputs) {
        sparse_->write_coefficients(first_row + row, from);
      } else if (sparse_) {
        sparse_->write(first_row + row, from);
      } else {
        std::copy_n(from, stride, memory_.get() + (first_row + row) * stride);
      }
    }
  });
  if (!sparse_ || !sparse_->across_inputs) return;
  // Outputs share bytes, so here the threads divide the inputs.
  constexpr int kTaskStrips = 4;
  const int strips = ceil_div(spec_.columns, kStrip);
  context_->pool.run(ceil_div(strips, kTaskStrips), [&](std::int64_t task, int) {
    const int first = static_cast<int>(task) * kTaskStrips;
    for (int row = 0; row < count; ++row) {
      sparse_->write_codes(first_row + row, rows.data() + row * stride, first,
                           std::min(strips, first + kTaskStrips));
    }
  });
}

void CpuWeight::read_row(int row, float* out) const {
  decode_row(spec_.encoding, memory_.get() + row * row_bytes(spec_.encoding, spec_.columns),
             std::span(out, spec_.columns));
}

}  // namespace godwit::cpu
