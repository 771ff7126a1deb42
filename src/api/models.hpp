#pragma once

#include <memory>
#include <string>

#include "api/devices.hpp"
#include "base/progress.hpp"
#include "model/definition.hpp"
#include "text/tokenizer.hpp"

namespace godwit {

/// Opens a file, a folder that holds one checkpoint, a short name, hf:OWNER/REPO[/FILE] or "demo",
/// downloading it if need be. An empty name means the default model, and if that cannot be
/// fetched, the demo model.
TensorFile open_model_file(const std::string& name, const Progress& download = {},
                           const Notify& notify = {});

/// The tokenizer in `file`, or with none, the one that the size of the model's vocabulary calls
/// for. Throws unless it fits the model.
std::shared_ptr<const Tokenizer> choose_tokenizer(const ModelInfo& model,
                                                  const std::string& file = {});

}  // namespace godwit
