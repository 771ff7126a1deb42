#pragma once

#include "backend/webgpu/context.hpp"
#include "graph/device.hpp"

namespace godwit::webgpu {

/// Every slot's state and last sampled token.
///
/// A slot's image is its state parts end to end, and then its token. A matrix is stored as quads of
/// four keys, indexed [head, quad, value], so that reads coalesce. The slots that join steps are
/// stored in banks: each fits one binding, and holds the same byte range of all their images. Any
/// other slot is one whole image, allocated when it is first written.
class Slots {
 public:
  Slots(Context& context, const Program& program, const Capacity& capacity);

  /// With a row for each slot.
  [[nodiscard]] const Rows& part(StateId id) const { return parts_[id.index].rows; }
  [[nodiscard]] Rows sampled() const { return {banks_.back(), 0, kQuadBytes}; }

  void clear(int slot);
  void load(int slot, std::span<const float> state);
  void read(int slot, std::span<float> state);
  void copy(int from, int to);

  static std::int64_t quads_of(const StateSpec& spec);

 private:
  struct Part {
    StateSpec spec;
    std::uint64_t offset = 0;  ///< In the image.
    Rows rows;
  };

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
  std::vector<Range> banks_;
  std::vector<Range> spare_;
  std::vector<std::optional<Download>> on_host_;
  Range detour_;  ///< WebGPU cannot copy within a buffer.
};

}  // namespace godwit::webgpu
