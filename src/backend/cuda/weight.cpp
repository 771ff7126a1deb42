#include "backend/cuda/weight.hpp"

#include <bit>
#include <cstdlib>

namespace godwit::cuda {
namespace {

static_assert(kPadding == kStrip);

QuantFormat format_of(const WeightSpec& spec, int pitch) {
  const QuantLayout& quant = quant_layout_of(spec.encoding);
  const QuantisedSections sections(quant, spec.columns);
  QuantFormat format{.bits = quant.bits,
                     .pitch = pitch,
                     .by_input = spec.use == WeightUse::SparseMatrix,
                     .zero = quant.zero,
                     .block_shift = std::countr_zero<unsigned>(quant.block),
                     .group_shift = quant.group > 0 ? std::countr_zero<unsigned>(quant.group) : 0,
                     .scales = static_cast<int>(sections.scales),
                     .offsets = quant.offsets ? static_cast<int>(sections.offsets) : 0,
                     .factors = static_cast<int>(sections.factors),
                     .offset_factors = static_cast<int>(sections.offset_factors)};
  for (int code = 0; code < 16; ++code) {
    const int level = quant.book != nullptr ? (*quant.book)[code] : code - quant.zero;
    format.levels[code / 4] |= static_cast<unsigned>(std::abs(level)) << (code % 4 * 8);
  }
  return format;
}

/// Rows keep this pitch in shared memory, where an odd number of sectors avoids bank conflicts.
std::size_t quantised_pitch(std::size_t row_size) { return (ceil_div(row_size, 32) | 1) * 32; }

int stored_rows(const WeightSpec& spec) {
  if (spec.use == WeightUse::Vector) return 1;
  return round_up(spec.rows, kPadding);
}

}  // namespace

Buffer::Buffer(const Context& context, int count, int width, Encoding encoding)
    : capacity_(count),
      rows_{nullptr, round_up(width, kPadding), width, encoding == Encoding::F16},
      memory_(context.allocate_zeroed(count * row_bytes(encoding, rows_.stride))) {
  rows_.data = memory_.get();
}

DeviceWeight::DeviceWeight(std::shared_ptr<const Context> context, const WeightSpec& spec)
    : context_(std::move(context)),
      row_size_(row_bytes(spec.encoding, spec.columns)),
      pitch_(is_quantised(spec.encoding)
                 ? quantised_pitch(row_size_)
                 : row_bytes(spec.encoding, round_up(spec.columns, kPadding))),
      memory_(context_->allocate_zeroed(pitch_ * stored_rows(spec))),
      matrix_{{memory_.get(), round_up(spec.columns, kPadding), spec.columns,
               spec.encoding == Encoding::F16}} {
  if (is_quantised(spec.encoding)) matrix_.format = format_of(spec, static_cast<int>(pitch_));
}

void DeviceWeight::write(int first_row, std::span<const std::byte> rows) {
  context_->activate();
  std::byte* to = memory_.get() + first_row * pitch_;
  cudaStream_t stream = context_->setup_stream();
  check(row_size_ == pitch_
            ? cudaMemcpyAsync(to, rows.data(), rows.size(), cudaMemcpyHostToDevice, stream)
            : cudaMemcpy2DAsync(to, pitch_, rows.data(), row_size_, row_size_,
                                rows.size() / row_size_, cudaMemcpyHostToDevice, stream),
        "upload weights");
  check(cudaStreamSynchronize(stream), "upload weights");
}

}  // namespace godwit::cuda
