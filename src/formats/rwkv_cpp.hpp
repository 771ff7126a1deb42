#pragma once

#include <memory>

#include "formats/tensor_file.hpp"

namespace godwit {

/// Indexes a `.bin` of rwkv.cpp. The format does not count its tensors, so a file that was cut
/// between two of them opens, and lacks the rest.
TensorFile read_rwkv_cpp(std::shared_ptr<const ByteSource> source);

}  // namespace godwit
