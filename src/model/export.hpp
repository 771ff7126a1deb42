#pragma once

#include <filesystem>

#include "base/integer.hpp"
#include "base/progress.hpp"
#include "model/checkpoint.hpp"

// Exports a model for other engines, tensor by tensor and atomically. Matrices that are quantised
// in the checkpoint are dequantised.

namespace godwit {

struct ExportOptions {
  int threads = 1;
  Progress progress;
  std::string chat_template;  ///< As in SaveOptions.
  // For GGUF alone.
  std::string jinja_template;  ///< Empty gives llama.cpp's template for the World models.
  TokenId end_token = 0;
  bool paragraphs = false;  ///< Otherwise a blank line ends a reply.
};

/// web-rwkv's `.st`, as its own converter writes it. Refuses an RWKV-5 without a gate.
void export_st(const Checkpoint& checkpoint, const std::filesystem::path& path,
               const ExportOptions& options = {});

/// F16 GGUF for llama.cpp, which has RWKV-6 and -7 and no initial state. `pieces` holds the bytes
/// of each token of a longest-match vocabulary, and none for an unused id.
void export_gguf(const Checkpoint& checkpoint, std::span<const std::string> pieces,
                 const std::filesystem::path& path, const ExportOptions& options = {});

}  // namespace godwit
