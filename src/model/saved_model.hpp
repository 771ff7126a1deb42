#pragma once

#include <filesystem>

#include "base/integer.hpp"
#include "base/progress.hpp"
#include "model/definition.hpp"

// Godwit's own model file, which docs/formats.md defines.

namespace godwit {

// Keys of a saved model's metadata. Exports have the first two as well.
inline constexpr const char* kSavedFingerprintKey = "godwit.fingerprint";
inline constexpr const char* kSavedTemplateKey = "godwit.chat_template";
/// The content of a file that load_tokenizer() reads.
inline constexpr const char* kSavedTokenizerKey = "godwit.tokenizer";
inline constexpr const char* kSavedEndTokenKey = "godwit.end_token";

struct SaveOptions {
  Precision precision = Precision::Fp16;
  Quantisation quantisation;
  std::string tokenizer;  ///< Empty for one that is built in.
  int threads = 1;
  Progress progress;
  std::string chat_template;         ///< As serialise_template() gives it; empty if unknown.
  std::optional<TokenId> end_token;  ///< Unset if it is the tokenizer's own.
};

/// Writes the weights as loading with these options would produce them, tensor by tensor, and the
/// initial state that the checkpoint carries. The file is written atomically.
void save_model(const Checkpoint& checkpoint, const std::filesystem::path& path,
                const SaveOptions& options = {});

/// Refuses a newer version or a damaged header at once, and a damaged tensor when it is read.
Checkpoint read_saved_model(const TensorFile& file);

}  // namespace godwit
