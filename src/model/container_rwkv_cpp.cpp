#include <algorithm>
#include <cmath>

#include "model/containers.hpp"
#include "model/stored_tensors.hpp"

namespace godwit {
namespace {

/// The inverse of exp, for results that may have been rounded to 0 or to infinity, which get a
/// finite logarithm with the same effect. A value that exp cannot produce becomes NaN, which
/// loading refuses.
float logarithm(double value) {
  return value < 0 ? NAN : static_cast<float>(std::log(std::clamp(value, 1e-30, 1e30)));
}

/// Recovers [H] or [H, N] from a shape that was squeezed and given extra dimensions of 1.
Shape by_head(Shape shape, std::int64_t width) {
  while (shape.size() > 1 && shape.back() == 1) shape.pop_back();
  return shape == Shape{width} ? Shape{1, width} : shape;
}

}  // namespace

Checkpoint read_rwkv_cpp_model(const TensorFile& file) {
  StoredTensors tensors(file);
  const int version = tensors.version();
  const auto per_head = [width = element_count(tensors.shape("ln_out.weight"))](
                            const Shape& shape) { return by_head(shape, width); };
  tensors.rename(rwkv_cpp_names(version));
  tensors.restore_vector_shapes();
  tensors.reshape(".att.time_faaaa", per_head);
  if (version == 4) {
    tensors.transform(".att.time_decay", [](float value) { return logarithm(-value); });
  } else if (version == 5) {
    tensors.reshape(".att.time_decay", per_head);
    tensors.transform(".att.time_decay",
                      [](float value) { return logarithm(-std::log(double{value})); });
    tensors.reshape(".att.time_first", per_head);
    tensors.transform(".att.time_first", [](float value) { return logarithm(value); });
  } else if (version == 6) {
    tensors.reshape(".att.time_decay",
                    [](const Shape& shape) { return Shape{1, 1, element_count(shape)}; });
  } else {
    tensors.split_mixes(version);
  }
  return std::move(tensors).finish();
}

}  // namespace godwit
