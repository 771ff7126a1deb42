#pragma once

#include <string>

#include "api/adapters.hpp"
#include "api/models.hpp"
#include "model/model.hpp"

namespace godwit::cli {

/// The flags of every command that loads a model.
struct ModelFlags {
  std::string name;  ///< Empty for the default model.
  std::string tokenizer;
  DeviceRequest device;
  Precision precision = Precision::Fp16;
  Quantisation quantisation;
  Adapters adapters;
  int chunk_size = 0;  ///< 0 leaves it to the device.

  [[nodiscard]] int threads() const;
  [[nodiscard]] Capacity capacity(const DeviceInfo& chosen, int slots = 1) const;
};

// The steps of loading, with progress and remarks on standard error. Commands take them in this
// order, so that what is quick to check fails before what is slow to do.

std::shared_ptr<Device> choose_device(const ModelFlags& flags);
/// With the adapters applied, and with their files and the tokenizer's among its own.
ModelSource open_source(const ModelFlags& flags);
/// Refuses an output that is one of the inputs, or that has no folder to go into.
void check_output(const std::filesystem::path& output,
                  const std::vector<std::filesystem::path>& inputs);
Model load(const Checkpoint& checkpoint, std::shared_ptr<Device> device, const ModelFlags& flags,
           int slots = 1);

/// As in "NVIDIA H100 (cuda:0; sm_90)".
std::string describe(const DeviceInfo& device);
/// As in "191 M".
std::string format_count(std::int64_t count);
const char* name_of(Precision precision);

}  // namespace godwit::cli
