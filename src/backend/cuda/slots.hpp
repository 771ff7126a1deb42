#pragma once

#include <span>
#include <vector>

#include "backend/cuda/kernels/kernels.hpp"
#include "backend/cuda/paged_memory.hpp"
#include "graph/device.hpp"

namespace godwit::cuda {

/// The memory of one slot, for a lowered program.
std::int64_t slot_bytes_of(const Program& program);

/// Every slot's state, one slot after another, and its last sampled token.
///
/// Copies to and from host slots run on a separate stream. So do other copies and clears of a slot
/// with such a transfer pending, so that they do not delay later steps.
class Slots {
 public:
  /// The calls below take effect in the order of `stream`.
  Slots(const Context& context, cudaStream_t stream, const Program& program,
        const Capacity& capacity);
  Slots(const Slots&) = delete;
  Slots& operator=(const Slots&) = delete;
  ~Slots();

  [[nodiscard]] StatePart part(StateId id) const;
  [[nodiscard]] StateCopy copy_of(StateId id, bool into_state) const {
    const StateSpec& spec = parts_[id.index];
    return {part(id), static_cast<int>(spec.size()), spec.head_size, into_state};
  }
  [[nodiscard]] TokenId* sampled() const { return reinterpret_cast<TokenId*>(sampled_.get()); }

  /// Must be called before enqueueing work that touches a slot.
  void await(int slot);

  void clear(int slot);
  void load(int slot, std::span<const float> state);
  void read(int slot, std::span<float> state);
  LaterState read_later(int slot, std::size_t size);
  void copy(int from, int to);

  void commit(int slot) { states_.hold(slot * slot_bytes_, slot_bytes_); }
  /// `stream` must be idle.
  void release(std::span<const int> slots);
  [[nodiscard]] std::size_t held_bytes() const { return states_.held_bytes(); }

 private:
  struct Transfer {
    Event done;
    bool pending = false;
  };
  /// A pinned buffer for a state in the host's layout.
  struct Staging {
    PinnedMemory memory;
    Event moved;

    [[nodiscard]] float* values() const { return reinterpret_cast<float*>(memory.get()); }
    void wait() const;
  };

  [[nodiscard]] std::byte* start(int slot) const { return states_.get() + slot * slot_bytes_; }
  /// Returns a staging buffer that nobody holds, after waiting for the device to finish with it.
  std::shared_ptr<Staging> take_staging(std::size_t floats);
  /// Starts a copy between a staging buffer and a slot, transposing each head.
  void stage(Staging& staging, int slot, bool into_state);
  /// The address of a device or host slot. A host slot is allocated on first use.
  void* address(int slot);
  /// Whether a slot is on the host, or a transfer may still involve it.
  bool aside(int slot);
  /// Calls `enqueue(stream)` with the stream for work on these slots.
  template <class Enqueue>
  void order(std::initializer_list<int> slots, const Enqueue& enqueue);

  const Context& context_;
  cudaStream_t stream_;
  std::vector<StateSpec> parts_;
  std::vector<std::int64_t> offsets_;
  std::int64_t slot_bytes_;
  PagedMemory states_;
  DeviceMemory sampled_;

  std::vector<Transfer> transfers_;  ///< Each device slot's latest transfer.
  std::vector<PinnedMemory> host_states_;
  Stream transfer_stream_;
  Event reached_;

  /// Least recently used first. They are kept, since freeing one synchronises the device.
  std::vector<std::shared_ptr<Staging>> stagings_;
};

}  // namespace godwit::cuda
