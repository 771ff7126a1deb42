#include "model/checkpoint.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "formats/own_file.hpp"
#include "model/containers.hpp"
#include "model/saved_model.hpp"
#include "model/stored_tensors.hpp"

namespace godwit {
namespace {

bool any_name_starts_with(const TensorFile& file, std::string_view prefix) {
  const auto found = file.tensors.lower_bound(prefix);
  return found != file.tensors.end() && found->first.starts_with(prefix);
}

bool is_fla(const TensorFile& file) { return any_name_starts_with(file, "model.layers."); }
bool is_transformers(const TensorFile& file) { return any_name_starts_with(file, "rwkv.blocks."); }

/// web-rwkv's converter leaves no mark, so what it changes has to tell its files from a plain dump
/// of a `.pth`. It changes nothing in v4.
bool is_web_rwkv(const TensorFile& file, const StoredTensors& tensors) {
  const Shape embedding = tensors.shape("emb.weight");
  if (file.container != Container::Safetensors || embedding.size() != 2) return false;
  const int version = tensors.version();
  if (version == 6) return tensors.has("blocks.0.att.time_mix_x");
  if (version != 7) {
    const Shape bonus = tensors.shape("blocks.0.att.time_first");
    return bonus.size() == 2 && element_count(bonus) == embedding[1];
  }
  for (const char* factor : {"0.att.w1", "0.att.a1", "0.att.g1", "1.att.v1"}) {
    const Shape shape = tensors.shape(std::string("blocks.") + factor);
    if (shape.size() == 2 && shape[0] != shape[1]) return shape[1] == embedding[1];
  }
  // Square factors do not show which way round they are, but its files are all fp16.
  return std::ranges::all_of(file.tensors,
                             [](const auto& tensor) { return tensor.second.dtype == DType::F16; });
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
  if (own_kind(file)) return read_saved_model(file);
  if (file.container == Container::Gguf) return read_gguf_model(file);
  if (file.container == Container::RwkvCpp) return read_rwkv_cpp_model(file);
  return read_shards(file.source->name(), std::span(&file, 1));
}

Checkpoint read_shards(std::string name, std::span<const TensorFile> shards) {
  StoredTensors tensors(std::move(name));
  for (const TensorFile& shard : shards) tensors.add(shard);
  if (std::ranges::any_of(shards, is_fla)) {
    tensors.rename(fla_names());
    tensors.split_mixes(7);
    tensors.restore_vector_shapes();
  } else if (std::ranges::any_of(shards, is_transformers)) {
    tensors.rename(transformers_names());
  } else if (shards.size() == 1 && is_web_rwkv(shards.front(), tensors)) {
    tensors.rename(st_names(tensors.version()));
  }
  return std::move(tensors).finish();
}

bool has_hugging_face_layout(const TensorFile& file) {
  return is_fla(file) || is_transformers(file);
}

void check_norm_epsilon(const std::string& model, double epsilon) {
  constexpr double kEpsilon = 1e-5;
  if (std::abs(epsilon / kEpsilon - 1) < 1e-4) return;  // It may have been rounded to fp32.
  fail(ErrorCode::Unsupported,
       "{} asks for a layer norm epsilon of {}, but Godwit computes with RWKV's {}. Use a plain "
       "RWKV model.",
       model, epsilon, kEpsilon);
}

}  // namespace godwit
