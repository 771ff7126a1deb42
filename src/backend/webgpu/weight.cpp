#include "backend/webgpu/weight.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include <fmt/core.h>

#include "base/code_bits.hpp"

namespace godwit::webgpu {
namespace {

/// Pieces start at multiples of this many outputs, which is a block boundary in every encoding.
constexpr int kCut = 256;
/// Kernels take at least four outputs for each workgroup, of which there may be 65535.
constexpr int kMostOutputs = 1 << 17;

/// Kernels read a row in chunks of this many values.
constexpr int kChunk = 8;
constexpr int kTileRows = 4;

using Sections = std::array<std::int64_t, 6>;
/// The bytes of an item in each section of a quantised row.
constexpr std::array<std::int64_t, 5> kItemBytes{4, 2, 2, 1, 1};

/// Where each section of a row starts, and where the last ends.
Sections sections_of(Encoding encoding, int columns) {
  if (!is_quantised(encoding)) return {0, 0, 0, 0, 0, row_bytes(encoding, columns)};
  const QuantisedSections at(quant_layout_of(encoding), columns);
  return {0, at.scales, at.offsets, at.factors, at.offset_factors, at.end};
}

/// The bytes from one row to the next.
std::int64_t pitch_of(const WeightSpec& spec, const Piece& piece) {
  const std::int64_t columns = round_up(piece.columns, kChunk);
  return round_up(arrangement_of(spec) == Arrangement::Transposed
                      ? columns / 8 * quant_layout_of(spec.encoding).bits
                      : row_bytes(spec.encoding, columns),
                  2 * kQuadBytes);
}

/// The same as sections_of(), for the whole of a transposed piece.
Sections transposed_sections(const WeightSpec& spec, const Piece& piece) {
  Sections sections = sections_of(spec.encoding, piece.rows);
  const std::int64_t codes = sections[1];
  for (std::int64_t& start : std::span(sections).subspan(1))
    start = piece.rows * pitch_of(spec, piece) + (start - codes) * round_up(piece.columns, kChunk);
  return sections;
}

/// A piece's size, in rows.
std::int64_t stored_rows(const WeightSpec& spec, const Piece& piece) {
  switch (arrangement_of(spec)) {
    case Arrangement::Plain: break;
    case Arrangement::Tiled: return round_up(piece.rows, kTileRows);
    case Arrangement::Transposed:
      return ceil_div(transposed_sections(spec, piece).back(), pitch_of(spec, piece));
  }
  return piece.rows;
}

std::uint64_t bytes_of_piece(const WeightSpec& spec, const Piece& piece) {
  return stored_rows(spec, piece) * pitch_of(spec, piece);
}

int outputs_of(const WeightSpec& spec) {
  return spec.use == WeightUse::SparseMatrix ? spec.columns : spec.rows;
}

Piece piece_of(const WeightSpec& spec, int first, int count) {
  const int inputs = spec.rows + spec.columns - outputs_of(spec);
  return is_by_input(spec) ? Piece{{}, 0, inputs, first, count}
                           : Piece{{}, first, count, 0, inputs};
}

/// Copies items of `size` bytes to every `step` bytes.
void scatter(const std::byte* from, std::int64_t bytes, std::int64_t size, std::byte* to,
             std::int64_t step) {
  const auto copy = [&](auto item) {
    for (const std::byte* end = from + bytes; from < end; from += sizeof item, to += step)
      std::memcpy(to, from, sizeof item);
  };
  if (size == 4) return copy(std::uint32_t{});
  size == 2 ? copy(std::uint16_t{}) : copy(std::uint8_t{});
}

void copy_row(const WeightSpec& spec, const Piece& piece, const std::byte* from, std::byte* to) {
  const Sections whole = sections_of(spec.encoding, spec.columns);
  const Sections before = sections_of(spec.encoding, piece.first_column);
  const Sections own = sections_of(spec.encoding, piece.columns);
  for (std::size_t n = 0; n + 1 < own.size(); ++n)
    std::copy_n(from + whole[n] + (before[n + 1] - before[n]), own[n + 1] - own[n], to + own[n]);
}

void copy_to_tile(const WeightSpec& spec, const std::byte* from, std::byte* tile, int place) {
  const Sections own = sections_of(spec.encoding, spec.columns);
  for (std::size_t n = 0; n < kItemBytes.size(); ++n) {
    scatter(from + own[n], own[n + 1] - own[n], kItemBytes[n],
            tile + own[n] * kTileRows + place * kItemBytes[n], kTileRows * kItemBytes[n]);
  }
}

/// Transposes the codes of up to eight rows into one chunk of each of `inputs` rows.
template <int kBits>
void transpose_codes(std::span<const std::byte> rows, std::int64_t stride, int inputs,
                     std::byte* to, std::int64_t pitch) {
  for (std::int64_t first = 0; first < inputs; first += kChunk) {
    std::array<std::uint64_t, kChunk> square{};
    for (std::int64_t n = 0; n * stride < std::ssize(rows); ++n)
      std::memcpy(&square[n], &rows[n * stride + first / kChunk * kBits], kBits);
    // Swaps the quarters off the diagonal, then does the same within each quarter.
    std::uint64_t mask = (std::uint64_t{1} << kChunk / 2 * kBits) - 1;
    for (int size = kChunk / 2; size > 0; size /= 2, mask ^= mask << size * kBits) {
      for (int n = 0; n < kChunk; ++n) {
        if ((n & size) != 0) continue;
        const std::uint64_t change = (square[n] >> size * kBits ^ square[n + size]) & mask;
        square[n] ^= change << size * kBits;
        square[n + size] ^= change;
      }
    }
    for (std::int64_t n = 0; n < std::min<std::int64_t>(kChunk, inputs - first); ++n)
      std::memcpy(to + (first + n) * pitch, &square[n], kBits);
  }
}

}  // namespace

Arrangement arrangement_of(const WeightSpec& spec) {
  if (spec.use != WeightUse::Matrix || !is_quantised(spec.encoding)) return Arrangement::Plain;
  return spec.sparse_inputs ? Arrangement::Transposed : Arrangement::Tiled;
}

std::uint64_t footprint_of(const WeightSpec& spec) {
  return bytes_of_piece(spec, piece_of(spec, 0, outputs_of(spec)));
}

DeviceWeight::DeviceWeight(std::shared_ptr<Context> context, WeightSpec spec)
    : context_(std::move(context)), spec_(std::move(spec)) {
  Arena& arena = spec_.use == WeightUse::Vector ? context_->vectors() : context_->matrices();
  const int total = outputs_of(spec_);
  int size = total;
  for (int parts = 2;
       size > kCut && (size > kMostOutputs || bytes_of_piece(spec_, piece_of(spec_, 0, size)) >
                                                  context_->limits().binding_bytes);
       ++parts) {
    size = round_up(ceil_div(total, parts), kCut);
  }
  for (int first = 0; first < total; first += size) {
    Piece& piece = pieces_.emplace_back(piece_of(spec_, first, std::min(size, total - first)));
    context_->check_binding(bytes_of_piece(spec_, piece), "the smallest pieces of " + spec_.name);
    piece.stored = arena.allocate(stored_rows(spec_, piece), pitch_of(spec_, piece));
  }
}

void DeviceWeight::write(int first_row, std::span<const std::byte> rows) {
  if (arrangement_of(spec_) == Arrangement::Transposed) return write_transposed(first_row, rows);
  const bool tiled = arrangement_of(spec_) == Arrangement::Tiled;
  const std::int64_t stride = row_bytes(spec_.encoding, spec_.columns);
  const int end_row = first_row + static_cast<int>(std::ssize(rows) / stride);
  for (const Piece& piece : pieces_) {
    const int first = std::max(first_row, piece.first_row);
    const int count = std::min(end_row, piece.first_row + piece.rows) - first;
    if (count <= 0) continue;
    const int padded = round_up(count, tiled ? kTileRows : 1);
    const std::uint64_t pitch = piece.stored.stride;
    std::vector<std::byte> image(padded * pitch);
    for (int n = 0; n < count; ++n) {
      const std::byte* from = &rows[(first - first_row + n) * stride];
      tiled ? copy_to_tile(spec_, from, &image[(n - n % kTileRows) * pitch], n % kTileRows)
            : copy_row(spec_, piece, from, &image[n * pitch]);
    }
    context_->upload(piece.stored.range(first - piece.first_row, padded), std::move(image));
  }
}

// Every row touches the whole of its piece, so a piece is uploaded when its last row has come.
void DeviceWeight::write_transposed(int first_row, std::span<const std::byte> rows) {
  const std::int64_t stride = row_bytes(spec_.encoding, spec_.columns);
  const int end_row = first_row + static_cast<int>(std::ssize(rows) / stride);
  const Sections own = sections_of(spec_.encoding, spec_.columns);
  for (const Piece& piece : pieces_) {
    const int first = std::max(first_row, piece.first_column);
    const int end = std::min(end_row, piece.first_column + piece.columns);
    if (first >= end) continue;
    transposed_.resize(bytes_of_piece(spec_, piece));
    const Sections all = transposed_sections(spec_, piece);
    for (int row = first; row < end; ++row) {
      const std::span<const std::byte> from = rows.subspan((row - first_row) * stride);
      const std::int64_t output = row - piece.first_column;
      for (std::size_t n = 1; n < kItemBytes.size(); ++n) {
        scatter(from.data() + own[n], own[n + 1] - own[n], kItemBytes[n],
                transposed_.data() + all[n] + output * kItemBytes[n],
                round_up(piece.columns, kChunk) * kItemBytes[n]);
      }
      if (output % kChunk != 0) continue;
      with_bits(quant_layout_of(spec_.encoding).bits, [&](auto bits) {
        transpose_codes<bits()>(from.first(std::min(kChunk, end - row) * stride), stride,
                                piece.rows, &transposed_[output / kChunk * bits()],
                                pitch_of(spec_, piece));
      });
    }
    if (end == piece.first_column + piece.columns) {
      context_->upload(piece.stored.range(0, stored_rows(spec_, piece)),
                       std::exchange(transposed_, {}));
    }
  }
}

MatrixLayout::MatrixLayout(const WeightSpec& spec, const Piece& piece)
    : start(piece.stored.offset),
      pitch(piece.stored.stride),
      rows(piece.rows),
      chunks(ceil_div(piece.columns, kChunk)) {
  const Sections sections = arrangement_of(spec) == Arrangement::Transposed
                                ? transposed_sections(spec, piece)
                                : sections_of(spec.encoding, piece.columns);
  scales = sections[1];
  offsets = sections[2];
  factors = sections[3];
  offset_factors = sections[4];
}

void bind_weights(KernelCall& call, std::span<const WeightBuffer> buffers) {
  call.define("BUFFERS", static_cast<int>(buffers.size()));
  const CodeBook* book = nullptr;
  for (std::size_t n = 0; n < buffers.size(); ++n) {
    const WeightSpec& spec = *buffers[n].spec;
    const QuantLayout& quant = quant_layout_of(spec.encoding);
    const auto define = [&](const char* name, auto value) {
      call.define(fmt::format("{}{}", name, n), static_cast<int>(value));
    };
    call.binds(fmt::format("weights{}", n), buffers[n].range, "array<vec4u>");
    define("HALVES", spec.encoding == Encoding::F16);
    define("BITS", quant.bits);
    define("ZERO", quant.zero);
    define("BLOCK", quant.block);
    define("GROUP", quant.group);
    define("OFFSETS", quant.offsets);
    define("BOOK", quant.book != nullptr);
    define("TILE", arrangement_of(spec) == Arrangement::Tiled ? kTileRows : 1);
    define("TRANSPOSED", arrangement_of(spec) == Arrangement::Transposed);
    if (quant.book != nullptr) book = quant.book;
  }
  if (book == nullptr) return;
  const std::vector<float> levels(book->begin(), book->end());
  call.define("BOOK", 1).set_block("book", "array<vec4f, 4>", std::as_bytes(std::span(levels)));
}

void bind_piece(KernelCall& call, const WeightSpec& spec, const Piece& piece) {
  const WeightBuffer buffer{piece.stored.buffer, &spec};
  bind_weights(call, {&buffer, 1});
  const MatrixLayout layout(spec, piece);
  call.set_block("matrix", "Matrix", std::as_bytes(std::span(&layout, 1)));
}

}  // namespace godwit::webgpu
