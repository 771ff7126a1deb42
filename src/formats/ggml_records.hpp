#pragma once

#include <cstring>
#include <span>
#include <string>

#include "formats/placement.hpp"

// What the readers of GGUF and of rwkv.cpp's files share.

namespace godwit {

/// Reads a file's little-endian fields in order. Throws BadFormat at the end of the file.
class Cursor {
 public:
  /// The limit on all strings together. In a file of gigabytes, a damaged length can still lie
  /// within the file.
  static constexpr std::uint64_t kMostTextBytes = 100'000'000;

  explicit Cursor(const ByteSource& source) : source_(source) {}

  [[nodiscard]] std::uint64_t position() const { return position_; }

  /// Skips `length` bytes, and returns where they are.
  Extent skip(std::uint64_t length);
  std::string text(std::uint64_t length);

  template <class T>
  T number() {
    T value{};
    const std::string_view bytes = take(sizeof value);
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  /// `rank` sizes of type T, which the file lists innermost first.
  template <class T>
  Shape shape(std::string_view tensor, std::uint32_t rank) {
    if (rank > kMaxRank) fail_rank(tensor, rank);
    Shape sizes(rank);
    while (rank > 0) sizes[--rank] = number<T>();
    return sizes;
  }

 private:
  /// The next bytes, which are valid until the next call.
  std::string_view take(std::uint64_t length);
  [[noreturn]] void fail_rank(std::string_view tensor, std::uint32_t rank) const;

  const ByteSource& source_;
  std::uint64_t position_ = 0;
  std::uint64_t text_bytes_ = 0;
  Bytes ahead_;  ///< A vocabulary has 200,000 fields, too many for a read each.
  std::uint64_t ahead_offset_ = 0;
};

/// Adds a tensor of the type that ggml calls `type`, as in "F16" or "Q4_K", whose data starts at
/// `offset`. Throws Unsupported for a type that Godwit does not read.
const TensorEntry& add_ggml_tensor(TensorFile& file, const std::string& name, std::string_view type,
                                   const Shape& shape, std::uint64_t offset);

/// Item `number` of a container's list of types, or "type NUMBER" if there is none.
std::string ggml_type_name(std::span<const std::string_view> types, std::uint32_t number);

}  // namespace godwit
