#include "backend/cuda/lookahead.hpp"

#include <algorithm>

namespace godwit::cuda {

void Lookahead::append(const Rows& matrix, int rows) {
  const std::int64_t first = entries_.empty() ? 0 : entries_.back().end;
  const std::int64_t bytes = std::int64_t{rows} * matrix.stride * (matrix.half ? 2 : 4);
  entries_.push_back({static_cast<const std::byte*>(matrix.data), first, first + bytes});
}

hopper::Foresight Lookahead::pass(std::span<const ProductArgs> products, std::int64_t lead) {
  for (const ProductArgs& product : products) {
    const auto rest = std::span(entries_).subspan(next_);
    const auto found = std::ranges::find(rest, product.matrix.rows.data, &Entry::start);
    if (found != rest.end()) next_ += found - rest.begin() + 1;
  }
  hopper::Foresight foresight;
  int count = 0;
  for (std::size_t i = next_; i < entries_.size() && count < hopper::Foresight::kMost; ++i) {
    const Entry& entry = entries_[i];
    const std::int64_t first = std::max(given_, entry.first);
    const std::int64_t end = std::min(entries_[next_].first + lead, entry.end);
    if (first >= end) continue;
    foresight.stretches[count++] = {entry.start + (first - entry.first),
                                    static_cast<unsigned>(end - first)};
    given_ = end;
  }
  return foresight;
}

}  // namespace godwit::cuda
