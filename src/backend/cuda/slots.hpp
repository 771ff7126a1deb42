#pragma once

#include <span>
#include <vector>

#include "backend/cuda/resources.hpp"
#include "graph/program.hpp"

namespace godwit::cuda {

/// Every slot's state, one slot after another, and its last sampled token.
class Slots {
 public:
  /// The calls below are ordered in `stream`.
  Slots(const Context& context, cudaStream_t stream, const Program& program, int count);

  [[nodiscard]] StatePart part(StateId id) const {
    return {start(0) + offsets_[id.index], stride_};
  }
  [[nodiscard]] TokenId* sampled() const { return reinterpret_cast<TokenId*>(sampled_.get()); }

  void clear(int slot);
  void load(int slot, std::span<const float> state);
  void read(int slot, std::span<float> state);
  void copy(int from, int to);

 private:
  [[nodiscard]] float* start(int slot) const {
    return reinterpret_cast<float*>(states_.get()) + slot * stride_;
  }
  [[nodiscard]] std::size_t slot_bytes() const { return stride_ * sizeof(float); }
  /// Calls `visit(index on the host, index on the device)` for each value of a state.
  template <class Visit>
  void for_values(const Visit& visit) const;

  cudaStream_t stream_;
  std::vector<StateSpec> parts_;
  std::vector<std::int64_t> offsets_;
  std::int64_t stride_ = 0;
  DeviceMemory states_;
  DeviceMemory sampled_;
};

}  // namespace godwit::cuda
