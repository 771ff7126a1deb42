#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/encoding.hpp"
#include "base/tensor_view.hpp"
#include "formats/tensor_file.hpp"

namespace godwit {

/// A model's tensors under the names, shapes and orientation of the official `.pth`, whatever
/// they came from. Nothing is read until a tensor is asked for.
class Checkpoint {
 public:
  /// A matrix that its file holds quantised.
  struct Packed {
    Encoding encoding = Encoding::Int8;
    bool transposed = false;  ///< Whether the packed rows are the matrix's columns.
    /// Fills `rows` with whole rows from `first_row` on. Safe to call from several threads.
    std::function<void(std::int64_t first_row, std::span<std::byte> rows)> read;
  };
  struct Tensor {
    Shape shape;
    /// May compute the whole tensor anew on each call, as it does if that is packed.
    std::function<TensorView()> open;
    std::optional<Packed> packed;
  };
  using Tensors = std::map<std::string, Tensor, std::less<>>;

  Checkpoint(std::string name, Tensors tensors)
      : name_(std::move(name)), tensors_(std::move(tensors)) {}

  /// What error messages call it.
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Tensors& tensors() const { return tensors_; }
  [[nodiscard]] bool has(std::string_view tensor) const { return tensors_.contains(tensor); }

  // These throw BadFormat if the tensor is missing.
  [[nodiscard]] const Tensor& at(std::string_view tensor) const;
  /// One side of a matrix; also refuses a tensor that is no matrix of a workable size.
  [[nodiscard]] int dimension(std::string_view matrix, int axis) const;

 private:
  std::string name_;
  Tensors tensors_;
};

/// Reads a model in any container and layout, told apart by the names and shapes of its tensors.
Checkpoint read_checkpoint(const TensorFile& file);

/// The same for the shards of one, which are safetensors or `.pth` files.
Checkpoint read_shards(std::string name, std::span<const TensorFile> shards);

/// Whether a file's tensors have the names of fla or of transformers.
bool has_hugging_face_layout(const TensorFile& file);

}  // namespace godwit
