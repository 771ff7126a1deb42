#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "base/error.hpp"
#include "formats/tensor_file.hpp"

// The checks that the readers of all containers share.

namespace godwit {

/// Throws BadFormat for a file that contradicts itself.
template <class... Args>
[[noreturn]] void fail_damaged(const ByteSource& source, fmt::format_string<Args...> cause,
                               Args&&... args) {
  fail(ErrorCode::BadFormat, "{} is damaged: {}. Download or copy it again.", source.name(),
       fmt::format(cause, std::forward<Args>(args)...));
}

/// Throws Unsupported for a tensor whose element type, given by its name in the file, is not a
/// DType.
[[noreturn]] void fail_element_type(const ByteSource& source, std::string_view tensor,
                                    std::string_view type);

/// Adds the tensor that `place` returns. If `place` throws Unsupported, the tensor is recorded as
/// unreadable.
void add_tensor(TensorFile& file, const std::string& name,
                const std::function<TensorEntry()>& place);

/// A range of a file's bytes.
struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
};

/// Throws BadFormat, saying that the file is truncated, if the extent passes its end.
void require_within(const ByteSource& source, Extent extent, std::string_view what);

/// The largest RWKV has 2,000 tensors. A record takes many times more room in memory than in its
/// file, so the file's size alone is too weak a bound.
inline constexpr std::uint64_t kMostTensors = 1 << 16;

/// Throws BadFormat for more than kMostTensors.
void check_tensor_count(const ByteSource& source, std::uint64_t count);

/// The most dimensions that a tensor may have.
inline constexpr std::size_t kMaxRank = 16;

/// Throws BadFormat unless element_count() and contiguous_strides() are safe to call on the shape.
void check_shape(const ByteSource& source, std::string_view tensor, const Shape& shape);

/// The entry of a tensor that starts at element `first` of `storage`, which lies within the file.
/// Throws BadFormat unless all of the tensor lies within the storage. Strides that address nothing
/// are made contiguous.
TensorEntry place_tensor(const ByteSource& source, std::string_view tensor, DType dtype,
                         const Shape& shape, const Shape& strides, Extent storage,
                         std::uint64_t first);

/// Throws BadFormat if two tensors share a byte.
void check_disjoint(const TensorFile& file);

}  // namespace godwit
