#pragma once

#include <vector>

#include "formats/safetensors.hpp"
#include "model/initial_state.hpp"

namespace godwit {

/// Each kind of part, stacked over the layers: "state.att_shift" [L, C], "state.wkv" [L, H, N, N].
std::vector<NamedTensor> state_tensors(const Program& program, const State& state);

}  // namespace godwit
