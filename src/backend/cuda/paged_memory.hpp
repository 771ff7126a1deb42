#pragma once

#include <vector>

#include "backend/cuda/resources.hpp"

namespace godwit::cuda {

/// A range of device addresses whose pages get their memory when they are first held. Addresses
/// never change, so captured graphs stay valid as it grows and shrinks.
class PagedMemory {
 public:
  /// Unless `on_demand` is set, all of it has memory from the start.
  PagedMemory(const Context& context, std::size_t bytes, bool on_demand);
  PagedMemory(const PagedMemory&) = delete;
  PagedMemory& operator=(const PagedMemory&) = delete;
  ~PagedMemory();

  [[nodiscard]] std::byte* get() const { return start_; }
  [[nodiscard]] std::size_t held_bytes() const { return held_bytes_; }

  /// Counts a holder of each page that the range touches. New memory is zeroed. If it throws,
  /// nothing has changed.
  void hold(std::size_t offset, std::size_t bytes);
  /// The reverse. The device must have finished with the range.
  void drop(std::size_t offset, std::size_t bytes);

 private:
  void map(std::size_t page);
  void drop_pages(std::size_t first, std::size_t end);

  const Context& context_;
  DeviceMemory whole_;
  std::byte* start_ = nullptr;
  std::size_t page_bytes_ = 0;
  std::size_t held_bytes_ = 0;
  std::vector<int> holders_;  ///< By page. Empty with `whole_`.
};

}  // namespace godwit::cuda
