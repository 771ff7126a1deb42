#include "model/checkpoint.hpp"

#include "base/error.hpp"
#include "formats/own_file.hpp"
#include "model/containers.hpp"
#include "model/embedder.hpp"
#include "model/saved_model.hpp"
#include "model/stored_tensors.hpp"
#include "model/unwrap.hpp"

namespace godwit {

Checkpoint Checkpoint::adapted(Tensors tensors) const {
  Checkpoint result(name_, std::move(tensors), files_);
  result.factors_ = factors_;
  result.original_ = original_ ? original_ : std::make_shared<const Checkpoint>(*this);
  return result;
}

Checkpoint Checkpoint::equalised(Factors factors) && {
  factors_ = std::move(factors);
  return std::move(*this);
}

std::string_view Checkpoint::metadata(std::string_view key) const {
  return files_.empty() ? std::string_view() : files_.front()->text(key);
}

void Checkpoint::verify() const {
  for (const auto& file : files_) file->verify();
}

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
  return read_unwrapped(file.source->name(), unwrap(std::span(&file, 1)));
}

Checkpoint read_unwrapped(std::string name, const Unwrapped& network) {
  StoredTensors tensors(std::move(name));
  for (const TensorFile& shard : network.files) tensors.add(shard);
  tensors.rename(network.names(tensors.version()));
  if (network.layout == Layout::Fla) tensors.split_mixes(7);
  if (network.layout == Layout::Fla || network.layout == Layout::RwkvRs)
    tensors.restore_vector_shapes();
  // An embedder's file keeps the output matrix of the model that it was trained from.
  if (tensors.has(std::string(kEmbeddingHeads.front()) + "fc1.weight"))
    tensors.erase("head.weight");
  return std::move(tensors).finish();
}

}  // namespace godwit
