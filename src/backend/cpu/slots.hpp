#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "base/host_memory.hpp"
#include "base/integer.hpp"
#include "graph/program.hpp"

namespace godwit::cpu {

/// Every slot's state, in the host layout, and last sampled token. Pages are committed lazily.
class Slots {
 public:
  Slots(const Program& program, int count)
      : size_(program.state_size()),
        stride_(round_up(size_, 16)),
        memory_(allocate_zeroed(count * stride_ * sizeof(float))),
        sampled_(count),
        blank_(count, true) {
    std::int64_t offset = 0;
    for (const StateSpec& state : program.states) {
      offsets_.push_back(offset);
      offset += state.size();
    }
  }

  std::span<float> whole(int slot) {
    return {reinterpret_cast<float*>(memory_.get()) + slot * stride_,
            static_cast<std::size_t>(size_)};
  }
  float* part(int slot, StateId id) { return whole(slot).data() + offsets_[id.index]; }
  TokenId& sampled(int slot) { return sampled_[slot]; }

  /// Whether a slot is known to be all zeros.
  [[nodiscard]] bool blank(int slot) const { return blank_[slot]; }
  /// Must be called before any write to a slot's state.
  void touch(int slot) { blank_[slot] = false; }
  void clear(int slot) {
    if (!blank_[slot]) std::ranges::fill(whole(slot), 0.0F);
    blank_[slot] = true;
  }

 private:
  std::int64_t size_;
  std::int64_t stride_;
  std::shared_ptr<std::byte> memory_;
  std::vector<std::int64_t> offsets_;
  std::vector<TokenId> sampled_;
  std::vector<bool> blank_;
};

}  // namespace godwit::cpu
