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
#include "godwit/error.hpp"

namespace godwit {

class ReadBuffer;
class StorageChecksum;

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
  std::shared_ptr<StorageChecksum> checksum;  ///< Null if the file has none for the tensor.

  /// As in "BF16" or "Q8_0".
  [[nodiscard]] std::string_view type_name() const;
};

/// The index of a file of named tensors. Opening one reads no tensor data.
struct TensorFile {
  Container container = Container::Safetensors;
  std::shared_ptr<const ByteSource> source;
  std::map<std::string, TensorEntry, std::less<>> tensors;
  /// Tensors of types that Godwit does not read, each with its error. They matter only if they are
  /// part of the model, which a step counter is not.
  std::map<std::string, Error, std::less<>> unreadable;
  std::map<std::string, std::string, std::less<>> metadata;
  std::map<std::string, std::vector<std::string>, std::less<>>
      lists;  ///< Metadata that are arrays.

  /// Throws BadFormat if the file has no such tensor. Blocks are decoded, anew on each call.
  /// With a buffer, reading is quicker, and the view is valid until the buffer's next use.
  [[nodiscard]] TensorView view(std::string_view name, ReadBuffer* buffer = nullptr) const;
  /// As view().corner(), but it reads little more than that block, and checks nothing.
  [[nodiscard]] TensorView corner(const TensorEntry& matrix, std::int64_t rows,
                                  std::int64_t columns) const;
  /// Throws BadFormat if a tensor fails its checksum. It reads only what view() has not, which
  /// can check a tensor by itself only if that has a storage of its own.
  void verify() const;
  /// Fills `rows` with whole quantised rows of a tensor of blocks, from `first_row` on.
  void read_quantised(const TensorEntry& entry, std::int64_t first_row,
                      std::span<std::byte> rows) const;

  /// A value of the metadata, or an empty string.
  [[nodiscard]] std::string_view text(std::string_view key) const;
  /// Throws BadFormat if the metadata has the key, but no finite number for it.
  [[nodiscard]] std::optional<double> number(std::string_view key) const;
};

/// Detects the container from its content. For anything else, the error says what the file appears
/// to be.
TensorFile open_tensor_file(std::shared_ptr<const ByteSource> source);

}  // namespace godwit
