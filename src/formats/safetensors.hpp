#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "formats/streamed_tensor.hpp"
#include "formats/tensor_file.hpp"

namespace godwit {

/// Indexes a safetensors file. Its tensors may have any alignment, but may not overlap.
TensorFile read_safetensors(std::shared_ptr<const ByteSource> source);

using Metadata = std::map<std::string, std::string>;

/// Writes the tensors atomically, each aligned to its element size. Throws InvalidArgument if a
/// name is used twice, or if a name or the metadata is not UTF-8.
///
/// `revise` runs after the last tensor, and may change the metadata but not its length.
void write_safetensors(const std::filesystem::path& path, std::span<const StreamedTensor> tensors,
                       Metadata metadata, const std::function<void(Metadata&)>& revise = {});

void write_safetensors(const std::filesystem::path& path, std::span<const NamedTensor> tensors,
                       const Metadata& metadata = {});

}  // namespace godwit
