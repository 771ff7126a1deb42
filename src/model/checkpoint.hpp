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

struct Unwrapped;

/// A model's tensors under the names, shapes and orientation of the official `.pth`, whatever
/// they came from. Nothing is read until a tensor is asked for.
class Checkpoint {
 public:
  /// A matrix that its file holds quantised.
  struct Quantised {
    Encoding encoding = Encoding::Int8;
    bool transposed = false;  ///< Whether the quantised rows are the matrix's columns.
    /// Fills `rows` with whole rows from `first_row` on. Safe to call from several threads.
    std::function<void(std::int64_t first_row, std::span<std::byte> rows)> read;
  };
  struct Tensor {
    Shape shape;
    /// May compute the whole tensor anew on each call, as it does if that is quantised.
    std::function<TensorView()> open;
    std::optional<Quantised> quantised;
    int bits = 16;  ///< The bits of precision of each value. Quantisation leaves fewer than 16.

    // Optional, quicker ways to the results of read() and corner().
    std::function<TensorView(ReadBuffer&)> open_into;
    std::function<TensorView(std::int64_t rows, std::int64_t columns)> open_corner;

    /// As open(), but valid only until the buffer's next use.
    [[nodiscard]] TensorView read(ReadBuffer& buffer) const {
      return open_into ? open_into(buffer) : open();
    }
    [[nodiscard]] TensorView corner(std::int64_t rows, std::int64_t columns) const {
      return open_corner ? open_corner(rows, columns) : open().corner(rows, columns);
    }
  };
  using Tensors = std::map<std::string, Tensor, std::less<>>;
  using Files = std::vector<std::shared_ptr<const TensorFile>>;
  /// Each channel's factor, by the name of its set: see equalisation.hpp.
  using Factors = std::map<std::string, std::vector<float>, std::less<>>;

  Checkpoint(std::string name, Tensors tensors, Files files = {})
      : name_(std::move(name)), tensors_(std::move(tensors)), files_(std::move(files)) {}

  /// The same model with the tensors that an adapter or a state has changed.
  [[nodiscard]] Checkpoint adapted(Tensors tensors) const;
  /// The same model, with quantised rows that have these factors applied. open() and its like must
  /// still give the true values.
  [[nodiscard]] Checkpoint equalised(Factors factors) &&;
  [[nodiscard]] const Factors& factors() const { return factors_; }
  /// The checkpoint before any call of adapted().
  [[nodiscard]] const Checkpoint& original() const { return original_ ? *original_ : *this; }

  /// What error messages call it.
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Tensors& tensors() const { return tensors_; }
  [[nodiscard]] bool has(std::string_view tensor) const { return tensors_.contains(tensor); }
  /// A value of its file's metadata, or an empty string.
  [[nodiscard]] std::string_view metadata(std::string_view key) const;

  // These throw BadFormat if the tensor is missing.
  [[nodiscard]] const Tensor& at(std::string_view tensor) const;
  /// One dimension of a matrix. Refuses a tensor that is not a matrix of a supported size.
  [[nodiscard]] int dimension(std::string_view matrix, int axis) const;

  /// TensorFile::verify() for each of its files, which is quick once the tensors have been read.
  void verify() const;

 private:
  std::string name_;
  Tensors tensors_;
  Files files_;
  Factors factors_;
  std::shared_ptr<const Checkpoint> original_;
};

/// Reads a model in any container and layout, told apart by the names and shapes of its tensors.
Checkpoint read_checkpoint(const TensorFile& file);

/// The same for what unwrap() found in safetensors or `.pth` files.
Checkpoint read_unwrapped(std::string name, const Unwrapped& network);

}  // namespace godwit
