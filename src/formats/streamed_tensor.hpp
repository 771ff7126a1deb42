#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/atomic_file.hpp"
#include "base/progress.hpp"
#include "base/tensor_view.hpp"

namespace godwit {

struct NamedTensor {
  std::string name;
  TensorView view;
};

using ByteSink = std::function<void(std::span<const std::byte>)>;

/// A tensor to be written. Its elements are produced only when they are written.
struct StreamedTensor {
  std::string name;
  DType dtype = DType::F32;
  Shape shape;
  /// Hands over the elements in row-major order, in pieces of any size.
  std::function<void(const ByteSink&)> produce;

  [[nodiscard]] std::uint64_t bytes() const;
  void write_to(AtomicFile& file) const;
  /// Also passes each piece to `observer`.
  void observe(ByteSink observer);
};

/// The views may have any strides.
std::vector<StreamedTensor> streamed(std::span<const NamedTensor> tensors);

/// Makes the tensors report to `progress` how many of their bytes have been produced.
void report_progress(std::span<StreamedTensor> tensors, const Progress& progress);

}  // namespace godwit
