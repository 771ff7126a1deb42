#include "backend/cuda/prefetch_planner.hpp"

#include <algorithm>

namespace godwit::cuda {

void PrefetchPlanner::append(const Rows& matrix, int rows) {
  const std::int64_t first = entries_.empty() ? 0 : entries_.back().end;
  const std::int64_t bytes = std::int64_t{rows} * matrix.stride * (matrix.half ? 2 : 4);
  entries_.push_back({static_cast<const std::byte*>(matrix.data), first, first + bytes});
}

PrefetchList PrefetchPlanner::pass(std::span<const MatMulArgs> matmuls, std::int64_t distance) {
  for (const MatMulArgs& matmul : matmuls) {
    const auto rest = std::span(entries_).subspan(next_);
    const auto found = std::ranges::find(rest, matmul.matrix.rows.data, &Entry::start);
    if (found != rest.end()) next_ += found - rest.begin() + 1;
  }
  PrefetchList list;
  int count = 0;
  for (std::size_t i = next_; i < entries_.size() && count < PrefetchList::kMost; ++i) {
    const Entry& entry = entries_[i];
    const std::int64_t first = std::max(given_, entry.first);
    const std::int64_t end = std::min(entries_[next_].first + distance, entry.end);
    if (first >= end) continue;
    list.stretches[count++] = {entry.start + (first - entry.first),
                               static_cast<unsigned>(end - first)};
    given_ = end;
  }
  return list;
}

}  // namespace godwit::cuda
