#include "backend/cuda/weight.hpp"

#include <cstdlib>
#include <tuple>

#include "backend/cuda/kernels/quantised.hpp"

namespace godwit::cuda {
namespace {

static_assert(kPadding == kStrip);

RowFormat row_format_of(const WeightSpec& spec) {
  if (!is_quantised(spec.encoding)) return {};
  const QuantLayout& quant = quant_layout_of(spec.encoding);
  const QuantisedSections sections(quant, spec.columns);
  RowFormat format{.bits = quant.bits,
                   .pitch = static_cast<int>(sections.end),
                   .zero = quant.book != nullptr ? kByteBias : quant.zero,
                   .block = quant.block,
                   .group = quant.group,
                   .scales = static_cast<int>(sections.scales),
                   .offsets = quant.offsets ? static_cast<int>(sections.offsets) : 0,
                   .factors = static_cast<int>(sections.factors),
                   .offset_factors = static_cast<int>(sections.offset_factors),
                   .book = quant.book != nullptr};
  for (int code = 0; format.book && code < 16; ++code) {
    const auto magnitude = static_cast<unsigned>(std::abs((*quant.book)[code]));
    format.levels.words[code / 4] |= magnitude << (code % 4 * 8);
  }
  return format;
}

std::int8_t tuned_index(const TileFormat& format) {
  const auto layout = [](const TileFormat& of) {
    return std::tuple(of.bits, of.group, of.offsets, of.book, of.panels, of.scales_by_input);
  };
  std::int8_t index = kTunedFormats - 1;
  while (index >= 0 && layout(tuned_format(index)) != layout(format)) --index;
  return index;
}

bool is_tiled(const WeightSpec& spec) {
  return is_quantised(spec.encoding) && spec.use != WeightUse::Table;
}

/// Without its data.
Matrix matrix_of(const WeightSpec& spec) {
  if (!is_tiled(spec))
    return {
        {nullptr, round_up(spec.columns, kPadding), spec.columns, spec.encoding == Encoding::F16}};
  const RowFormat rows = row_format_of(spec);
  const bool by_input = spec.use == WeightUse::SparseMatrix;
  const int inputs = by_input ? spec.rows : spec.columns;
  Matrix matrix{{nullptr, round_up(inputs, kPadding), inputs},
                {.bits = static_cast<std::uint8_t>(rows.bits),
                 .zero = static_cast<std::uint8_t>(rows.zero),
                 .group = static_cast<std::uint8_t>(rows.group),
                 .offsets = rows.offsets > 0,
                 .book = rows.book,
                 .panels = by_input || spec.sparse_inputs,
                 .scales_by_input = by_input,
                 .levels = rows.levels},
                ceil_div(by_input ? spec.columns : spec.rows, kPanelOutputs) * kPanelTiles};
  matrix.format.tuned = tuned_index(matrix.format);
  return matrix;
}

/// For a weight that is stored in rows.
std::size_t pitch_of(const WeightSpec& spec) {
  return row_bytes(spec.encoding, round_up(spec.columns, kPadding));
}

}  // namespace

Buffer::Buffer(const Context& context, int count, int width, Encoding encoding, bool on_demand)
    : capacity_(count),
      rows_{nullptr, round_up(width, kPadding), width, encoding == Encoding::F16},
      pitch_(row_bytes(encoding, rows_.stride)),
      memory_(context, count * pitch_, on_demand) {
  rows_.data = memory_.get();
}

void Buffer::resize(int count) {
  memory_.hold(0, count * pitch_);
  memory_.drop(0, held_rows_ * pitch_);
  held_rows_ = count;
}

std::size_t DeviceWeight::bytes_of(const WeightSpec& spec) {
  if (!is_tiled(spec))
    return pitch_of(spec) * (spec.use == WeightUse::Vector ? 1 : round_up(spec.rows, kPadding));
  const Matrix matrix = matrix_of(spec);
  return static_cast<std::size_t>(matrix.output_tiles) * ceil_div(matrix.rows.stride, kTileInputs) *
         matrix.format.tile_bytes();
}

DeviceWeight::DeviceWeight(std::shared_ptr<const Context> context, const WeightSpec& spec)
    : context_(std::move(context)),
      spec_(spec),
      memory_(context_->allocate_zeroed(bytes_of(spec))),
      matrix_(matrix_of(spec)) {
  matrix_.rows.data = memory_.get();
}

Table DeviceWeight::table() const { return {matrix_.rows, row_format_of(spec_)}; }

void DeviceWeight::write(int first_row, std::span<const std::byte> rows) {
  context_->activate();
  cudaStream_t stream = context_->setup_stream();
  const std::size_t row_size = row_bytes(spec_.encoding, spec_.columns);
  const std::size_t count = rows.size() / row_size;
  const auto upload = [&](std::byte* to, std::size_t pitch) {
    check(row_size == pitch
              ? cudaMemcpyAsync(to, rows.data(), rows.size(), cudaMemcpyHostToDevice, stream)
              : cudaMemcpy2DAsync(to, pitch, rows.data(), row_size, row_size, count,
                                  cudaMemcpyHostToDevice, stream),
          "upload weights");
  };
  if (is_tiled(spec_)) {
    context_->with_staging(rows.size(), [&](std::byte* staging) {
      upload(staging, row_size);
      pack_tiles(stream, row_format_of(spec_), staging, first_row, static_cast<int>(count),
                 spec_.columns, matrix_);
    });
  } else {
    upload(memory_.get() + first_row * pitch_of(spec_), pitch_of(spec_));
  }
  check(cudaStreamSynchronize(stream), "upload weights");
}

}  // namespace godwit::cuda
