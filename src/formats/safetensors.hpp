#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "formats/tensor_file.hpp"

namespace godwit {

/// Indexes a safetensors file. Its tensors may have any alignment, but may not overlap.
TensorFile read_safetensors(std::shared_ptr<const ByteSource> source);

struct NamedTensor {
  std::string name;
  TensorView view;
};

/// Writes the tensors, of any strides, in row-major order and aligned to their element size. The
/// file appears whole or not at all. Throws InvalidArgument if a name is used twice, or if a name
/// or the metadata is not UTF-8.
void write_safetensors(const std::filesystem::path& path, std::span<const NamedTensor> tensors,
                       const std::map<std::string, std::string>& metadata = {});

}  // namespace godwit
