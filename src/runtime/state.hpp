#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "formats/own_file.hpp"
#include "model/fingerprint.hpp"
#include "model/initial_state.hpp"

namespace godwit {

/// Each kind of part, stacked over the layers: "state.att_shift" [L, C], "state.wkv" [L, H, N, N].
std::vector<NamedTensor> state_tensors(const Program& program, const State& state);

bool all_finite(std::span<const float> values);

// Below, `fingerprint` is fingerprint_of() the checkpoint that the program was defined from.

inline constexpr OwnFormat kStateFormat{"state", 1};

/// What a state file may hold beside the state.
struct StateExtras {
  std::vector<NamedTensor> tensors;
  Metadata metadata;
};

/// Writes Godwit's own state file, atomically. Refuses NaN and infinity.
void save_state(const std::filesystem::path& path, const Program& program,
                const Fingerprint& fingerprint, const State& state, StateExtras extras = {});

/// Reads a saved state, or a tuned one in a trainer's layout or in ai00's. Refuses one that is
/// for another model, or holds NaN or infinity.
State read_state(const TensorFile& file, const Program& program, const Fingerprint& fingerprint);

}  // namespace godwit
