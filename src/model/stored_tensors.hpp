#pragma once

#include <functional>
#include <string>

#include "model/checkpoint.hpp"
#include "model/name_table.hpp"

namespace godwit {

/// A container's tensors, with the conversions that turn them into a Checkpoint. No conversion
/// reads any data. Each throws BadFormat for a tensor that it cannot apply to.
class StoredTensors {
 public:
  /// `name` is what error messages call the model.
  explicit StoredTensors(std::string name) : name_(std::move(name)) {}
  explicit StoredTensors(const TensorFile& file) : name_(file.source->name()) { add(file); }

  void add(const TensorFile& file);

  [[nodiscard]] bool has(std::string_view tensor) const { return tensors_.contains(tensor); }
  /// Empty if there is no such tensor.
  [[nodiscard]] Shape shape(std::string_view tensor) const;
  /// For the containers that keep to the official names, more or less.
  [[nodiscard]] int version() const;

  /// Tensors that the table does not know keep their names.
  void rename(const NameTable& table);
  void erase(const std::string& tensor) { tensors_.erase(tensor); }
  /// Cuts each kFusedMixes into its vectors.
  void split_mixes(int version);
  /// Gives the mix vectors and their like the shape [1, 1, C].
  void restore_vector_shapes();

  // These apply to every tensor whose name has the ending.
  void reshape(std::string_view ending, const std::function<Shape(const Shape&)>& shape);
  void transform(std::string_view ending, float (*function)(float));
  /// Multiplies by 2 to the power of `exponent(layer)`, which is exact. Quantised tensors stay
  /// quantised.
  void rescale(std::string_view ending, const std::function<int(int layer)>& exponent);

  [[nodiscard]] Checkpoint finish() &&;

 private:
  void insert(const std::string& name, Checkpoint::Tensor tensor);

  std::string name_;
  Checkpoint::Tensors tensors_;
  Checkpoint::Files files_;
};

}  // namespace godwit
