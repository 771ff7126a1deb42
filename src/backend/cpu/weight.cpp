#include "backend/cpu/weight.hpp"

#include <algorithm>
#include <cstring>

#include "base/dtype.hpp"

namespace godwit::cpu {

static_assert(Weight::kRowBlock % kPanel == 0);

PackedWeight::PackedWeight(std::shared_ptr<Context> context, WeightSpec spec)
    : context_(std::move(context)), spec_(std::move(spec)), panel_bytes_(spec_.bytes()) {
  if (spec_.use == WeightUse::Matrix) {
    panel_count_ = ceil_div(spec_.rows, kPanel);
    panel_bytes_ = kPanel * row_bytes(spec_.encoding, spec_.columns);
  } else if (spec_.use == WeightUse::SparseMatrix) {
    panel_count_ = ceil_div(spec_.columns, kSparsePanel);
    panel_bytes_ = spec_.rows * row_bytes(spec_.encoding, kSparsePanel);
  }
  memory_ = context_->arena.allocate(panel_count_ * panel_bytes_);
}

void PackedWeight::write_panel_rows(const std::byte* rows, int first_row, int count) {
  std::byte* panel = memory_.get() + first_row / kPanel * panel_bytes_;
  const std::int64_t stride = panel_bytes_ / kPanel;
  // The items of a section of each row, side by side.
  const auto interleave = [&]<class Item>(Item item, std::int64_t begin, std::int64_t end) {
    for (std::int64_t offset = begin; offset < end; offset += sizeof item) {
      for (int row = 0; row < count; ++row) {
        std::memcpy(panel + offset * kPanel + row * sizeof item, rows + row * stride + offset,
                    sizeof item);
      }
    }
  };
  if (spec_.encoding == Encoding::F32) return interleave(float{}, 0, stride);
  if (spec_.encoding == Encoding::F16) return interleave(Half{}, 0, stride);
  const PackedSections sections(packing_of(spec_.encoding), spec_.columns);
  interleave(std::uint32_t{}, 0, sections.scales);
  interleave(Half{}, sections.scales, sections.factors);
  interleave(std::int8_t{}, sections.factors, sections.end);
}

void PackedWeight::write_sparse_row(const std::byte* row, int index) {
  const Encoding encoding = spec_.encoding;
  const std::int64_t piece = row_bytes(encoding, kSparsePanel);
  // A section of the row is cut into one part for each panel.
  const auto deal = [&](std::int64_t begin, std::int64_t end, std::int64_t place, std::int64_t part,
                        std::byte flip) {
    std::byte* to = memory_.get() + index * piece + place;
    for (; begin < end; begin += part, to += panel_bytes_) {
      std::transform(row + begin, row + std::min(end, begin + part), to,
                     [flip](std::byte bits) { return bits ^ flip; });
    }
  };
  if (!is_packed(encoding)) return deal(0, row_bytes(encoding, spec_.columns), 0, piece, {});
  const PackedSections whole(packing_of(encoding), spec_.columns);
  const std::int64_t codes = PackedSections(packing_of(encoding), kSparsePanel).scales;
  deal(0, whole.scales, 0, codes, encoding == Encoding::Int8 ? std::byte{0x80} : std::byte{});
  deal(whole.scales, whole.end, codes, piece - codes, {});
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
      if (spec_.use == WeightUse::Matrix) {
        write_panel_rows(from, first_row + row, some);
      } else if (spec_.use == WeightUse::SparseMatrix) {
        for (int n = 0; n < some; ++n) write_sparse_row(from + n * stride, first_row + row + n);
      } else {
        std::copy_n(from, some * stride, memory_.get() + (first_row + row) * stride);
      }
    }
  });
}

void PackedWeight::read_row(int row, float* out) const {
  decode_row(spec_.encoding, memory_.get() + row * row_bytes(spec_.encoding, spec_.columns),
             std::span(out, spec_.columns));
}

}  // namespace godwit::cpu
