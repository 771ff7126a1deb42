#pragma once

#include "api/models.hpp"
#include "godwit/model.hpp"
#include "model/model.hpp"

// The steps of loading, in order. Quick checks come before slow work, so that errors show early.

namespace godwit {

std::shared_ptr<Device> choose_device(const ModelOptions& options);
/// Opens a model and applies its adapters. `files` includes those of the adapters and the
/// tokenizer.
ModelSource open_source(const std::string& name, const ModelOptions& options);
LoadedModel load_onto(std::shared_ptr<Device> device, const Checkpoint& checkpoint,
                      const ModelOptions& options, int slots = 1);

int thread_count(const ModelOptions& options);
Capacity capacity_for(const ModelOptions& options, const DeviceInfo& device, int slots = 1);

}  // namespace godwit
