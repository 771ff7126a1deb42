#pragma once

#include <vector>

#include "formats/safetensors.hpp"
#include "graph/program.hpp"

namespace godwit {

/// A slot's state on the host, laid out as Program::state_size() says. The same on every device.
using State = std::vector<float>;

/// Each kind of part, stacked over the layers: "state.att_shift" [L, C], "state.wkv" [L, H, N, N].
std::vector<NamedTensor> state_tensors(const Program& program, const State& state);

}  // namespace godwit
