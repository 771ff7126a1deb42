#pragma once

#include "api/models.hpp"
#include "godwit/model.hpp"
#include "model/model.hpp"

namespace godwit {

/// Adds the draft model that the options name, if any, to the source. Throws InvalidArgument if its
/// vocabulary is not the source's.
void open_draft(ModelSource& source, const ModelOptions& options);

/// Loads the source's draft, if it has one, on the device that holds the model. Throws OutOfMemory.
std::optional<LoadedModel> load_draft(const ModelSource& source, std::shared_ptr<Device> device,
                                      const ModelOptions& options);

}  // namespace godwit
