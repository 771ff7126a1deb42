#include "model/checkpoint.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"

namespace godwit {
namespace {

constexpr std::array kLowRankFactors{".att.w1", ".att.w2", ".att.a1", ".att.a2",
                                     ".att.v1", ".att.v2", ".att.g1", ".att.g2"};

bool is_low_rank_factor(std::string_view name) {
  return std::ranges::any_of(kLowRankFactors, [&](auto suffix) { return name.ends_with(suffix); });
}

/// web-rwkv's converter transposes the low-rank factors and leaves no mark of it, so the shape of
/// one that is not square has to tell. Failing that, its files are the ones that are all fp16.
bool has_transposed_factors(const TensorFile& file) {
  const auto embedding = file.tensors.find("emb.weight");
  if (file.container != Container::Safetensors || embedding == file.tensors.end() ||
      embedding->second.shape.size() != 2) {
    return false;
  }
  for (const auto& [name, entry] : file.tensors) {
    const Shape& shape = entry.shape;
    if (is_low_rank_factor(name) && name.ends_with('1') && shape.size() == 2 &&
        shape[0] != shape[1]) {
      return shape[1] == embedding->second.shape[1];
    }
  }
  return embedding->second.dtype == DType::F16;
}

}  // namespace

const Checkpoint::Tensor& Checkpoint::at(std::string_view tensor) const {
  const auto found = tensors_.find(tensor);
  if (found == tensors_.end()) {
    fail(ErrorCode::BadFormat,
         "{} lacks the tensor {}, so it is not a whole model. Use a complete checkpoint.", name_,
         tensor);
  }
  return found->second;
}

int Checkpoint::dimension(std::string_view matrix, int axis) const {
  constexpr std::int64_t kLargest = 1 << 21;
  const Shape& shape = at(matrix).shape;
  if (shape.size() != 2 || shape[axis] < 1 || shape[axis] > kLargest) {
    fail(ErrorCode::BadFormat,
         "{}: {} should be a matrix with sides of 1 to {}, but has the shape {}. "
         "Use an unmodified checkpoint.",
         name_, matrix, kLargest, to_string(shape));
  }
  return static_cast<int>(shape[axis]);
}

Checkpoint read_checkpoint(const TensorFile& file) {
  if (file.metadata.contains("_strategy")) {
    fail(ErrorCode::Unsupported,
         "{} was converted by the rwkv Python package for its own use. "
         "Use the checkpoint that it was made from.",
         file.source->name());
  }
  const bool transposed = has_transposed_factors(file);
  const auto shared = std::make_shared<const TensorFile>(file);
  Checkpoint::Tensors tensors;
  for (const auto& [name, entry] : file.tensors) {
    const bool flip = transposed && is_low_rank_factor(name) && entry.shape.size() == 2;
    tensors[name] = {flip ? Shape{entry.shape[1], entry.shape[0]} : entry.shape,
                     [shared, flip, key = name] {
                       return flip ? shared->view(key).transposed() : shared->view(key);
                     }};
  }
  return {file.source->name(), std::move(tensors)};
}

}  // namespace godwit
