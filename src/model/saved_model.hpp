#pragma once

#include <filesystem>

#include "base/progress.hpp"
#include "model/definition.hpp"

// Godwit's own model file, which docs/formats.md defines.

namespace godwit {

/// In a saved model's metadata: the content of a file that load_tokenizer() reads.
inline constexpr const char* kSavedTokenizerKey = "godwit.tokenizer";

struct SaveOptions {
  Precision precision = Precision::Fp16;
  Quantisation quantisation;
  std::string tokenizer;  ///< Empty for one that is built in.
  int threads = 1;
  Progress progress;
};

/// Writes the weights as loading with these options would make them, tensor by tensor, and the
/// initial state that the checkpoint carries. The file appears whole or not at all.
void save_model(const Checkpoint& checkpoint, const std::filesystem::path& path,
                const SaveOptions& options = {});

/// Refuses a newer version or a damaged header at once, and a damaged tensor when it is read.
Checkpoint read_saved_model(const TensorFile& file);

}  // namespace godwit
