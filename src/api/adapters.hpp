#pragma once

#include <filesystem>
#include <vector>

#include "api/devices.hpp"
#include "godwit/lora.hpp"
#include "model/checkpoint.hpp"

namespace godwit {

struct Adapters {
  std::vector<Lora> loras;  ///< Merged in this order.
  std::filesystem::path
      state;  ///< A tuned or saved state to start from; empty for the model's own.
};

/// Checks the files against the model, and returns a checkpoint that has the LoRAs merged and
/// carries the state. `notify` gets a notice for each adapter, and their paths are appended to
/// `opened`.
Checkpoint adapt(Checkpoint checkpoint, const Adapters& adapters, int threads,
                 const Notify& notify = {}, std::vector<std::filesystem::path>* opened = nullptr);

}  // namespace godwit
