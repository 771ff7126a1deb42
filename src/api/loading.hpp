#pragma once

#include "api/models.hpp"
#include "godwit/model.hpp"
#include "model/model.hpp"

// The steps of loading. Taken in this order, what is quick to check fails before what is slow to
// do.

namespace godwit {

std::shared_ptr<Device> choose_device(const ModelOptions& options);
/// With the adapters applied, and with their files and the tokenizer's among its own.
ModelSource open_source(const std::string& name, const ModelOptions& options);
LoadedModel load_onto(std::shared_ptr<Device> device, const Checkpoint& checkpoint,
                      const ModelOptions& options, int slots = 1);

int thread_count(const ModelOptions& options);
Capacity capacity_for(const ModelOptions& options, const DeviceInfo& device, int slots = 1);

}  // namespace godwit
