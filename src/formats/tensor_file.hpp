#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_source.hpp"
#include "base/encoding.hpp"
#include "base/tensor_view.hpp"

namespace godwit {

enum class Container { Pth, Safetensors, Gguf, RwkvCpp };

std::string_view name_of(Container container);

/// Where a tensor lies in its file. The readers have checked that all of it does.
struct TensorEntry {
  DType dtype = DType::F32;
  Shape shape;
  Shape strides;             ///< In elements.
  std::uint64_t offset = 0;  ///< Of the first element, in bytes from the start of the file.
  std::uint64_t length = 0;  ///< In bytes, from the first element to the end of the last.
  /// Set for a tensor of ggml blocks, whose `dtype` and `strides` are those of its decoded values.
  std::optional<Encoding> blocks;

  /// As in "BF16" or "Q8_0".
  [[nodiscard]] std::string_view type_name() const;
};

/// The index of a file of named tensors. Opening one reads no tensor data.
struct TensorFile {
  Container container = Container::Safetensors;
  std::shared_ptr<const ByteSource> source;
  std::map<std::string, TensorEntry, std::less<>> tensors;
  std::map<std::string, std::string, std::less<>> metadata;
  std::map<std::string, std::vector<std::string>, std::less<>>
      lists;  ///< Metadata that are arrays.

  /// Throws BadFormat if the file has no such tensor. Blocks are decoded, anew on each call.
  [[nodiscard]] TensorView view(std::string_view name) const;
  /// Fills `rows` with whole packed rows of a tensor of blocks, from `first_row` on.
  void read_packed(const TensorEntry& entry, std::int64_t first_row,
                   std::span<std::byte> rows) const;

  /// A value of the metadata, or an empty string.
  [[nodiscard]] std::string_view text(std::string_view key) const;
  /// Throws BadFormat if the metadata has the key, but no finite number for it.
  [[nodiscard]] std::optional<double> number(std::string_view key) const;
};

/// Tells the container by its content. Anything else is refused with what it appears to be.
TensorFile open_tensor_file(std::shared_ptr<const ByteSource> source);

}  // namespace godwit
