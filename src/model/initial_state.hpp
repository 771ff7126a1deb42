#pragma once

#include <string>
#include <vector>

#include "graph/program.hpp"
#include "model/checkpoint.hpp"

namespace godwit {

/// A slot's state on the host, laid out as Program::state_size() says. The same on every device.
using State = std::vector<float>;

/// The state before the first token of a model that has no tuned one.
State blank_state(const Program& program);

/// [C], or [H, N, N].
Shape shape_of(const StateSpec& part);

/// The tensor in which a checkpoint may carry the initial value of this part, such as
/// "blocks.0.att.time_state". Matrices are [head, value, key] there, as trainers write them.
std::string carrier_of(const StateSpec& part);

/// The initial state that a checkpoint carries, or an empty one. Parts that it lacks are blank.
/// Refuses a tensor of the wrong shape, or with NaN or infinity.
State carried_state(const Checkpoint& checkpoint, const Program& program);

/// The checkpoint, carrying this state in place of any that it had.
Checkpoint with_initial_state(const Checkpoint& checkpoint, const Program& program,
                              const State& state);

}  // namespace godwit
