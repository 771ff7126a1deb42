#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/byte_source.hpp"
#include "base/tensor_view.hpp"

namespace godwit {

enum class Container { Pth, Safetensors };

std::string_view name_of(Container container);

/// Where a tensor lies in its file. The readers have checked that all of it does.
struct TensorEntry {
  DType dtype = DType::F32;
  Shape shape;
  Shape strides;             ///< In elements.
  std::uint64_t offset = 0;  ///< Of the first element, in bytes from the start of the file.
  std::uint64_t length = 0;  ///< In bytes, from the first element to the end of the last.
};

/// The index of a file of named tensors. Opening one reads no tensor data.
struct TensorFile {
  Container container = Container::Safetensors;
  std::shared_ptr<const ByteSource> source;
  std::map<std::string, TensorEntry, std::less<>> tensors;
  std::map<std::string, std::string, std::less<>> metadata;

  /// Throws BadFormat if the file has no such tensor.
  [[nodiscard]] TensorView view(std::string_view name) const;
};

/// Tells the container by its content. Anything else is refused with what it appears to be.
TensorFile open_tensor_file(std::shared_ptr<const ByteSource> source);

}  // namespace godwit
