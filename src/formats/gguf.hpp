#pragma once

#include <memory>

#include "formats/tensor_file.hpp"

namespace godwit {

/// Indexes a little-endian GGUF file of version 2 or 3. Its strings and numbers become metadata, as
/// text, and its arrays of strings become lists. Other arrays are skipped.
TensorFile read_gguf(std::shared_ptr<const ByteSource> source);

}  // namespace godwit
