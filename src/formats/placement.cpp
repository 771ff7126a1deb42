#include "formats/placement.hpp"

#include <algorithm>
#include <limits>

#include "base/integer.hpp"
#include "base/quote.hpp"

namespace godwit {

void fail_element_type(const ByteSource& source, std::string_view tensor, std::string_view type) {
  fail(ErrorCode::Unsupported,
       "{} stores the tensor {} as {}, but Godwit reads bf16, fp16, fp32 and int32. "
       "Use the original checkpoint, or convert the tensor to one of those types.",
       source.name(), quote(tensor), quote(type));
}

void add_tensor(TensorFile& file, const std::string& name,
                const std::function<TensorEntry()>& place) {
  if (file.tensors.contains(name) || file.unreadable.contains(name))
    fail_damaged(*file.source, "it has two tensors named {}", quote(name));
  check_tensor_count(*file.source, file.tensors.size() + file.unreadable.size() + 1);
  try {
    file.tensors.emplace(name, place());
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Unsupported) throw;
    file.unreadable.emplace(name, error);
  }
}

void require_within(const ByteSource& source, Extent extent, std::string_view what) {
  if (extent.offset > source.size() || extent.length > source.size() - extent.offset) {
    fail(ErrorCode::BadFormat,
         "{} is truncated: it has {} bytes, but {} takes {} bytes from offset {}. "
         "Download or copy it again.",
         source.name(), source.size(), what, extent.length, extent.offset);
  }
}

void check_tensor_count(const ByteSource& source, std::uint64_t count) {
  if (count <= kMostTensors) return;
  fail(ErrorCode::BadFormat,
       "{} claims {} tensors, and the limit is {}, far more than a model has. Check that it is the "
       "right file, or download it again.",
       source.name(), count, kMostTensors);
}

void check_shape(const ByteSource& source, std::string_view tensor, const Shape& shape) {
  if (shape.size() > kMaxRank) {
    fail_damaged(source, "the tensor {} has {} dimensions", quote(tensor), shape.size());
  }
  // A size of 0 counts as 1, since the strides multiply the other sizes without it.
  std::int64_t product = 1;
  for (const std::int64_t size : shape) {
    if (size < 0 || size > std::numeric_limits<std::int64_t>::max() / product) {
      fail_damaged(source, "the tensor {} has the impossible shape {}", quote(tensor),
                   to_string(shape));
    }
    product *= std::max<std::int64_t>(size, 1);
  }
}

TensorEntry place_tensor(const ByteSource& source, std::string_view tensor, DType dtype,
                         const Shape& shape, const Shape& strides, Extent storage,
                         std::uint64_t first) {
  check_shape(source, tensor, shape);
  if (strides.size() != shape.size()) {
    fail_damaged(source, "the tensor {} has {} dimensions but {} strides", quote(tensor),
                 shape.size(), strides.size());
  }
  TensorEntry entry{dtype, shape, contiguous_strides(shape), storage.offset, 0};
  const auto count = static_cast<std::uint64_t>(element_count(shape));
  if (count == 0) return entry;

  std::optional<std::uint64_t> end = checked_add(first, 1);
  for (std::size_t axis = 0; axis < shape.size() && end; ++axis) {
    if (shape[axis] == 1) continue;
    entry.strides[axis] = strides[axis];
    const auto reach = checked_mul(shape[axis] - 1, strides[axis]);
    end = reach && strides[axis] >= 0 ? checked_add(*end, *reach) : std::nullopt;
  }
  const std::uint64_t capacity = storage.length / size_of(dtype);
  if (!end || *end > capacity) {
    fail_damaged(source,
                 "the tensor {} (shape {}, strides {}, from element {}) does not fit in the {} "
                 "elements stored for it",
                 quote(tensor), to_string(shape), to_string(strides), first, capacity);
  }
  // Strides of 0 repeat elements, so a few bytes could otherwise ask for any amount of memory.
  if (count > source.size()) {
    fail(ErrorCode::Unsupported,
         "{} expands {} stored elements to the tensor {} of shape {}, more elements than the file "
         "has bytes. Call contiguous() on the tensor and save it again.",
         source.name(), *end - first, quote(tensor), to_string(shape));
  }
  entry.offset += first * size_of(dtype);
  entry.length = (*end - first) * size_of(dtype);
  return entry;
}

void check_disjoint(const TensorFile& file) {
  std::multimap<std::uint64_t, std::string_view> by_offset;
  for (const auto& [name, entry] : file.tensors) {
    if (entry.length != 0) by_offset.emplace(entry.offset, name);
  }
  std::uint64_t end = 0;
  for (const auto& [offset, name] : by_offset) {
    if (offset < end) fail_damaged(*file.source, "the tensor {} overlaps another", quote(name));
    end = offset + file.tensors.find(name)->second.length;
  }
}

}  // namespace godwit
