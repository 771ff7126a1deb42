#pragma once

#include <string>

#include "api/loading.hpp"

namespace godwit::cli {

/// The flags of every command that loads a model.
struct ModelFlags : ModelOptions {
  ModelFlags();

  std::string name;  ///< Empty for the default model.
};

// The steps of api/loading.hpp, with a menu of devices, progress bars and remarks.

std::shared_ptr<Device> choose_device(const ModelFlags& flags);
ModelSource open_source(const ModelFlags& flags);
/// Falls back to the demo model if there is no -m and the hub is unreachable. This suits only
/// interactive commands, because any stored output would be mistaken for the default model's.
ModelFlags with_demo_fallback(ModelFlags flags);
LoadedModel load(const Checkpoint& checkpoint, std::shared_ptr<Device> device,
                 const ModelFlags& flags, int slots = 1);
/// Chooses the tokenizer and loads, for an Engine.
Model load_for_text(const ModelSource& source, std::shared_ptr<Device> device,
                    const ModelFlags& flags);

/// As in "NVIDIA H100 (cuda:0; sm_90)".
std::string describe(const DeviceInfo& device);
/// The encodings of a program's matrices, the one with the most weights first: "Int8, F16".
std::string describe_weights(const Program& program);
/// As in "191 M".
std::string format_count(std::int64_t count);
const char* name_of(Precision precision);

}  // namespace godwit::cli
