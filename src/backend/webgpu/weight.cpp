#include "backend/webgpu/weight.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace godwit::webgpu {
namespace {

/// Pieces start at multiples of this many outputs, which is a block boundary in every encoding.
constexpr int kCut = 256;
/// Kernels take at least four outputs for each workgroup, of which there may be 65535.
constexpr int kMostOutputs = 1 << 17;

/// Where each section of a row starts, and where the last ends.
std::array<std::int64_t, 6> sections_of(Encoding encoding, int columns) {
  if (!is_quantised(encoding)) return {0, 0, 0, 0, 0, row_bytes(encoding, columns)};
  const QuantisedSections at(quant_layout_of(encoding), columns);
  return {0, at.scales, at.offsets, at.factors, at.offset_factors, at.end};
}

}  // namespace

std::uint64_t pitch_of(Encoding encoding, int columns) {
  // Kernels read eight values at a time.
  return round_up<std::uint64_t>(row_bytes(encoding, round_up(columns, 8)), 2 * kQuadBytes);
}

DeviceWeight::DeviceWeight(std::shared_ptr<Context> context, WeightSpec spec)
    : context_(std::move(context)), spec_(std::move(spec)) {
  Arena& arena = spec_.use == WeightUse::Vector ? context_->vectors() : context_->matrices();
  const bool by_columns = spec_.use == WeightUse::SparseMatrix;
  const auto piece_at = [&](int first, int count) {
    return by_columns ? Piece{{}, 0, spec_.rows, first, count}
                      : Piece{{}, first, count, 0, spec_.columns};
  };
  const auto bytes = [&](const Piece& piece) {
    return piece.rows * pitch_of(spec_.encoding, piece.columns);
  };

  const int total = by_columns ? spec_.columns : spec_.rows;
  int size = total;
  for (int parts = 2; size > kCut && (size > kMostOutputs ||
                                      bytes(piece_at(0, size)) > context_->limits().binding_bytes);
       ++parts) {
    size = round_up(ceil_div(total, parts), kCut);
  }
  for (int first = 0; first < total; first += size) {
    Piece& piece = pieces_.emplace_back(piece_at(first, std::min(size, total - first)));
    context_->check_binding(bytes(piece), "the smallest pieces of " + spec_.name);
    piece.stored = arena.allocate(piece.rows, pitch_of(spec_.encoding, piece.columns));
  }
}

void DeviceWeight::copy_row(const Piece& piece, const std::byte* from, std::byte* to) const {
  const auto whole = sections_of(spec_.encoding, spec_.columns);
  const auto before = sections_of(spec_.encoding, piece.first_column);
  const auto own = sections_of(spec_.encoding, piece.columns);
  for (std::size_t n = 0; n + 1 < own.size(); ++n)
    std::copy_n(from + whole[n] + (before[n + 1] - before[n]), own[n + 1] - own[n], to + own[n]);
}

void DeviceWeight::write(int first_row, std::span<const std::byte> rows) {
  const std::int64_t stride = row_bytes(spec_.encoding, spec_.columns);
  const int end_row = first_row + static_cast<int>(std::ssize(rows) / stride);
  for (const Piece& piece : pieces_) {
    const int first = std::max(first_row, piece.first_row);
    const int count = std::min(end_row, piece.first_row + piece.rows) - first;
    if (count <= 0) continue;
    std::vector<std::byte> image(count * piece.stored.stride);
    for (int n = 0; n < count; ++n)
      copy_row(piece, &rows[(first - first_row + n) * stride], &image[n * piece.stored.stride]);
    context_->upload(piece.stored.range(first - piece.first_row, count), std::move(image));
  }
}

MatrixLayout::MatrixLayout(Encoding encoding, const Piece& piece)
    : start(piece.stored.offset),
      pitch(piece.stored.stride),
      rows(piece.rows),
      chunks(ceil_div(piece.columns, 8)) {
  const auto sections = sections_of(encoding, piece.columns);
  scales = sections[1];
  offsets = sections[2];
  factors = sections[3];
  offset_factors = sections[4];
}

void bind_weights(KernelCall& call, Encoding encoding, std::span<const Range> buffers) {
  const QuantLayout& quant = quant_layout_of(encoding);
  const Element element =
      !is_quantised(encoding) ? kWordQuad : (quant.bits == 8 ? kWordPair : kWord);
  for (std::size_t n = 0; n < buffers.size(); ++n)
    call.binds(fmt::format("weights{}", n), buffers[n], fmt::format("array<{}>", element.type));
  call.define("BUFFERS", static_cast<int>(buffers.size()));
  if (!is_quantised(encoding)) {
    call.define("HALVES", static_cast<int>(encoding == Encoding::F16));
    return;
  }
  call.define("BITS", quant.bits)
      .define("BYTES", static_cast<int>(quant.bits == 8))
      .define("NIBBLES", static_cast<int>(quant.bits == 4))
      .define("ZERO", quant.zero)
      .define("BLOCK", quant.block)
      .define("GROUP", quant.group)
      .define("OFFSETS", static_cast<int>(quant.offsets));
  if (quant.book == nullptr) return;
  const std::vector<float> levels(quant.book->begin(), quant.book->end());
  call.define("BOOK", 1).set_block("book", "array<vec4f, 4>", std::as_bytes(std::span(levels)));
}

void bind_piece(KernelCall& call, Encoding encoding, const Piece& piece) {
  bind_weights(call, encoding, {&piece.stored.buffer, 1});
  const MatrixLayout layout(encoding, piece);
  call.set_block("matrix", "Matrix", std::as_bytes(std::span(&layout, 1)));
}

}  // namespace godwit::webgpu
