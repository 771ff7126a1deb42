#include "formats/streamed_tensor.hpp"

#include "base/error.hpp"

namespace godwit {
namespace {

void write_elements(const TensorView& view, const ByteSink& sink) {
  const std::size_t width = size_of(view.dtype);
  if (view.strides == contiguous_strides(view.shape)) {
    sink(view.bytes.span.first(element_count(view.shape) * width));
    return;
  }
  constexpr std::size_t kBlockBytes = 1 << 20;
  std::vector<std::byte> block;
  Shape index(view.shape.size());
  std::int64_t element = 0;
  for (std::int64_t left = element_count(view.shape); left > 0; --left) {
    const auto bytes = view.bytes.span.subspan(static_cast<std::size_t>(element) * width, width);
    block.insert(block.end(), bytes.begin(), bytes.end());
    if (block.size() == kBlockBytes || left == 1) {
      sink(block);
      block.clear();
    }
    for (std::size_t axis = index.size(); axis-- > 0;) {
      element += view.strides[axis];
      if (++index[axis] < view.shape[axis]) break;
      element -= view.shape[axis] * view.strides[axis];
      index[axis] = 0;
    }
  }
}

}  // namespace

std::uint64_t StreamedTensor::bytes() const { return element_count(shape) * size_of(dtype); }

void StreamedTensor::write_to(AtomicFile& file) const {
  std::uint64_t written = 0;
  produce([&](std::span<const std::byte> piece) {
    file.write(piece);
    written += piece.size();
  });
  if (written != bytes()) {
    fail(ErrorCode::Internal, "{} came to {} bytes instead of {}", name, written, bytes());
  }
}

void StreamedTensor::observe(ByteSink observer) {
  produce = [inner = std::move(produce), observer = std::move(observer)](const ByteSink& sink) {
    inner([&](std::span<const std::byte> piece) {
      sink(piece);
      observer(piece);
    });
  };
}

std::vector<StreamedTensor> streamed(std::span<const NamedTensor> tensors) {
  std::vector<StreamedTensor> result;
  for (const NamedTensor& tensor : tensors) {
    result.push_back({tensor.name, tensor.view.dtype, tensor.view.shape,
                      [view = tensor.view](const ByteSink& sink) { write_elements(view, sink); }});
  }
  return result;
}

void report_progress(std::span<StreamedTensor> tensors, const Progress& progress) {
  if (!progress) return;
  std::uint64_t total = 0;
  for (const StreamedTensor& tensor : tensors) total += tensor.bytes();
  const auto done = std::make_shared<std::uint64_t>(0);
  for (StreamedTensor& tensor : tensors) {
    tensor.observe(
        [=](std::span<const std::byte> piece) { progress(*done += piece.size(), total); });
  }
}

}  // namespace godwit
