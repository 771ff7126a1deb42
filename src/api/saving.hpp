#pragma once

#include "api/models.hpp"
#include "godwit/model.hpp"

namespace godwit {

enum class ModelFormat { Godwit, St, Gguf };

/// Writes a model as loading it with these options would make it, with its tokenizer and its chat
/// template where the format has room for them. `source` has its adapters applied already.
void write_model(const ModelSource& source, const ModelOptions& options, ModelFormat format,
                 const std::filesystem::path& path, const Progress& progress = {});

}  // namespace godwit
