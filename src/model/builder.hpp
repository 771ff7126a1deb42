#pragma once

#include <set>
#include <string>

#include "model/definition.hpp"

namespace godwit {

/// What a version's file writes its forward pass with. Declaring a weight checks the shape of its
/// tensor; names are taken within the current layer, if there is one.
class ModelBuilder {
 public:
  ModelBuilder(const Checkpoint& checkpoint, const DefineOptions& options);

  void enter_layer(int layer);
  void leave_layers();

  WeightId vector(const std::string& name, int size);
  Norm norm(const std::string& name, int size, float epsilon);
  WeightId table(const std::string& name, int rows, int columns);
  /// A `*.weight` matrix, stored [outputs, inputs].
  WeightId matrix(const std::string& name, int outputs, int inputs);
  /// The same, for inputs that are mostly zero.
  WeightId sparse_matrix(const std::string& name, int outputs, int inputs);
  /// A low-rank factor, stored [inputs, outputs].
  WeightId factor(const std::string& name, int inputs, int outputs);
  /// Accepts a tensor that the math does not use, if it is there.
  void ignore(const std::string& name);

  BufferId buffer(const std::string& name, int width);
  /// A buffer that only products read, and which may therefore be rounded as their matrices are.
  BufferId product_input(const std::string& name, int width);
  StateId state(const std::string& name, int width, int head_size = 0);

  void emit(Operation op);
  /// Emits the input of the pass, and returns the residual stream.
  BufferId embed(WeightId table, const Norm& norm);
  void head(BufferId residual, const Norm& norm, WeightId matrix);

  /// Refuses a checkpoint that has tensors left over: they would change the math.
  Definition finish(const ModelInfo& info) &&;

 private:
  const Checkpoint::Tensor& accept(const std::string& name, const Shape& shape);
  WeightId declare(WeightSpec spec, std::function<TensorView(const TensorView&)> prepare = {});
  WeightId large(const std::string& name, WeightUse use, int outputs, int inputs);

  const Checkpoint& checkpoint_;
  const DefineOptions& options_;
  Encoding encoding_;
  Definition definition_;
  std::set<std::string> accepted_;
  int layer_ = 0;
  std::string prefix_;
};

}  // namespace godwit
