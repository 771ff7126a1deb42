#pragma once

#include "engine/prepared_request.hpp"

namespace godwit::browser {

/// Streams a model's file to the GPU. `vocabulary` may be null: the file then carries one, or a
/// built-in one fits.
LanguageModel load_language_model(const std::shared_ptr<const ByteSource>& file,
                                  const ByteSource* vocabulary, const LoadOptions& options);

}  // namespace godwit::browser
