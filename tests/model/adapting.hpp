#pragma once

#include <algorithm>
#include <array>

#include "base/file_source.hpp"
#include "formats/safetensors.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

// For the tests of LoRA, states and the files that Godwit writes.

namespace godwit::test {

/// No size is a multiple of a quantised strip or of a vector's width.
inline constexpr reference::Sizes kOddSizes{50, 36, 2, 12, 70, 5, 6, 7, 9};

inline constexpr std::array kEveryVersion{reference::Version::V4,     reference::Version::V5NoGate,
                                          reference::Version::V5Gate, reference::Version::V52,
                                          reference::Version::V6,     reference::Version::V7};

inline Checkpoint random_checkpoint_of(reference::Version version = reference::Version::V7,
                                       const reference::Sizes& sizes = kOddSizes,
                                       std::uint64_t seed = 1) {
  return checkpoint_of(reference::random_model(version, sizes, seed));
}

inline TensorFile file_at(const std::filesystem::path& path) {
  return open_tensor_file(file_source(path));
}

/// Element n is `first + n * step`.
inline NamedTensor ramp(std::string name, const Shape& shape, float first, float step = 0) {
  std::vector<float> values(element_count(shape));
  for (std::size_t n = 0; n < values.size(); ++n) values[n] = first + static_cast<float>(n) * step;
  return {std::move(name),
          TensorView::contiguous(DType::F32, shape, Bytes::own(std::move(values)))};
}

/// The index that a file of these tensors has in this container.
inline TensorFile file_of(Container container, std::vector<NamedTensor> tensors,
                          DType dtype = DType::F32) {
  for (NamedTensor& tensor : tensors) {
    if (dtype != DType::F16) break;
    std::vector<Half> halves;
    for (const float value : tensor.view.to_floats()) halves.push_back(to_half(value));
    tensor.view = TensorView::contiguous(dtype, tensor.view.shape, Bytes::own(std::move(halves)));
  }
  const TemporaryFolder folder;
  write_safetensors(folder / "file", tensors);
  TensorFile file = file_at(folder / "file");
  file.container = container;
  return file;
}

inline std::vector<float> values_of(const Checkpoint& checkpoint, std::string_view tensor) {
  return checkpoint.at(tensor).open().to_floats();
}

inline std::vector<float> logits_of(const LoadedModel& model, std::span<const TokenId> tokens) {
  Runtime runtime(model, {});
  return run_all(runtime, {{sequence_of(0, tokens)}}).front();
}

}  // namespace godwit::test
