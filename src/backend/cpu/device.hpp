#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/device.hpp"

namespace godwit::cpu {

struct Options {
  int threads = 0;              ///< 0 uses every processor that the process may.
  std::string instruction_set;  ///< Empty selects the best available.
};

/// The instruction sets that this processor runs and Godwit has kernels for, the best first.
std::vector<std::string> instruction_sets();

DeviceInfo describe(const Options& options);
std::shared_ptr<Device> open(const Options& options);

}  // namespace godwit::cpu
