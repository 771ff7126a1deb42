#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/progress.hpp"
#include "server/core/served_model.hpp"

// From a model's settings to its weights on its devices.

namespace godwit::server {

/// Loads a replica onto each of its devices, and reads its configured states. Each key may register
/// `most_states` more. `progress` may throw to stop it.
ModelBundle load_bundle(const ModelSettings& settings, int most_states, const Progress& progress);

/// Opens all of a model's files, downloading those that it lacks, but reads no weights.
void check_files(const ModelSettings& settings, const Progress& download = {});

/// Returns a test of whether unloading another model could make room for this one. It could not if
/// that is on other devices, or if this one's weights exceed a device's whole memory.
std::function<bool(const ServedModel&)> competes_for_memory(const ModelSettings& settings);

/// Runs a load, and makes a failed allocation an Error like any other shortage.
void naming_a_shortage(const std::function<void()>& load);

/// Whether its devices could hold so many sequences beside the weights that are there.
bool has_room_for_batch(const ModelBundle& bundle, int sequences);

}  // namespace godwit::server
