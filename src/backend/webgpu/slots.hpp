#pragma once

#include "backend/webgpu/context.hpp"
#include "graph/device.hpp"

namespace godwit::webgpu {

/// Every slot's state and last sampled token.
///
/// A slot's image is its state parts end to end, and then its token. A matrix is stored as quads of
/// four keys, indexed [head, quad, value], so that reads coalesce. The slots that join steps are
/// stored in banks: each fits one binding, and holds the same byte range of all their images. Any
/// other slot is one whole image, allocated when it is committed or first written.
class Slots {
 public:
  Slots(Context& context, const Program& program, const Capacity& capacity);

  /// With a row for each slot.
  [[nodiscard]] Rows part(StateId id) const;
  [[nodiscard]] Rows sampled() const { return banks_.back(); }

  void clear(int slot);
  void load(int slot, std::span<const float> state);
  void read(int slot, std::span<float> state);
  void copy(int from, int to);

  /// Whether commit() must replace the banks with larger ones.
  [[nodiscard]] bool moves_banks(int slot) const {
    return slot < capacity_.slots && slot >= banked_;
  }
  void commit(int slot);
  /// The banks shrink to the last slot that stays.
  void release(std::span<const int> slots);
  [[nodiscard]] std::uint64_t held_bytes() const;

  static std::int64_t quads_of(const StateSpec& spec);

 private:
  struct Part {
    StateSpec spec;
    std::uint64_t offset = 0;  ///< In the image.
    std::size_t bank = 0;
    std::uint64_t offset_in_bank = 0;
  };

  /// Copies each bank but the tokens' to one with room for so many slots.
  void resize_banks(int slots);

  /// A slot's range in each bank. The last holds its token.
  std::vector<Range> stretches(int slot);
  std::vector<Range> state_stretches(int slot);
  [[nodiscard]] std::vector<Range> stretches_of(const Range& image) const;
  /// Calls `visit(index on the host, place in the image, is_half)`.
  template <class Visit>
  void for_values(const Visit& visit) const;

  Gpu& gpu_;
  Capacity capacity_;
  std::vector<Part> parts_;
  std::uint64_t image_bytes_ = 0;
  std::vector<Rows> banks_;
  int banked_ = 0;  ///< How many slots every bank has room for.
  std::vector<bool> committed_;
  std::vector<Range> spare_;
  std::vector<std::optional<Download>> on_host_;
  Range detour_;  ///< WebGPU cannot copy within a buffer.
};

}  // namespace godwit::webgpu
