#pragma once

#include <set>
#include <string>

#include "model/emitter.hpp"

namespace godwit {

/// The builder with which each version's file writes its forward pass. Declaring a weight checks
/// the shape of its tensor. Inside a layer, names are relative to that layer.
class ModelBuilder {
 public:
  /// Converts each stored value to the one that the forward pass uses. May be null.
  using Formula = double (*)(double);
  /// One of several equally sized matrices that share a tensor.
  struct Part {
    int index = 0;
    int count = 1;
  };

  ModelBuilder(const Checkpoint& checkpoint, const ModelInfo& info, const DefineOptions& options);

  void enter_layer(int layer);
  void leave_layers();
  /// After the model itself. An entry's weights are not quantised.
  void begin_entry(BufferId result);
  /// In an entry, names are relative to this.
  void set_prefix(std::string prefix) { prefix_ = std::move(prefix); }

  [[nodiscard]] const Checkpoint& checkpoint() const { return checkpoint_; }
  [[nodiscard]] Program& program() { return definition_.program; }

  [[nodiscard]] bool has(const std::string& name) const { return checkpoint_.has(prefix_ + name); }
  WeightId vector(const std::string& name, int size, Formula formula = nullptr);
  /// A vector of the model's width, whose tensor may have just one value for each head.
  WeightId head_vector(const std::string& name, Formula formula);
  Norm norm(const std::string& name, int size, float epsilon);
  /// A `*.weight` matrix, stored [outputs, inputs]. Inside a layer, it is quantised if that layer
  /// is, but for the first layer's att.output. Outside, it is quantised if all layers are.
  WeightId matrix(const std::string& name, int outputs, int inputs);
  /// The same, for inputs that are mostly zero.
  WeightId sparse_matrix(const std::string& name, int outputs, int inputs);
  /// A layer's `*.weight` with a row for each token. It is Int8 in a quantised layer.
  WeightId table(const std::string& name, int width);
  /// A low-rank factor, stored [inputs, outputs]. It is Int8 in a quantised layer.
  WeightId factor(const std::string& name, int inputs, int outputs);
  /// One of the factors in a tensor [inputs, count * outputs].
  WeightId factor_side_by_side(const std::string& name, int inputs, int outputs, Part part);
  /// One of the factors in a tensor [count, inputs, outputs].
  WeightId factor_stacked(const std::string& name, int inputs, int outputs, Part part);
  /// What the token shift multiplies the inputs of "att" or "ffn" by. Unset for ones.
  WeightId gain(const std::string& block);
  /// A vector of the model's width.
  WeightId constant(float value);
  /// Accepts a tensor that the math does not use, if it is there.
  void ignore(const std::string& name);

  BufferId buffer(const std::string& name, int width);
  /// Says that later layers read a buffer's values.
  BufferId carried(BufferId buffer);
  /// A buffer that only matmuls read, and which is therefore rounded to fp16 at that precision.
  BufferId matmul_input(const std::string& name, int width);
  StateId state(StateSpec spec);

  void emit(const Operation& operation) { emitter_.emit(operation); }
  void reach(std::initializer_list<HookPoint> points) { emitter_.reach(points); }
  [[nodiscard]] bool is_hooked(HookPoint point) const { return emitter_.is_hooked(point); }
  [[nodiscard]] bool is_layer_hooked() const { return emitter_.is_layer_hooked(); }
  /// Says that a buffer has the gain of "att" applied, until it is next written.
  void holds_scaled_inputs(BufferId buffer);
  /// Emits the embedding look-up, and returns its output.
  BufferId embed(const std::string& table);
  void head(BufferId residual, const Norm& norm, const std::string& matrix);

  /// Refuses a checkpoint that has tensors left over: they would change the math.
  Definition finish() &&;

 private:
  const Checkpoint::Tensor& accept(const std::string& name, const Shape& shape);
  WeightId declare(WeightSpec spec, std::function<TensorView(const TensorView&)> prepare = {});
  [[nodiscard]] bool quantises_every_layer() const;
  [[nodiscard]] Scheme scheme() const;
  void equalise(int layer, bool quantised);
  [[nodiscard]] const ChannelSet* equalised(const std::string& name) const;
  WeightId large(const std::string& name, WeightUse use, int outputs, int inputs);
  WeightId repeated(const std::string& name, int size, int repeats, Formula formula);

  const Checkpoint& checkpoint_;
  const DefineOptions& options_;
  Encoding encoding_;
  Definition definition_;
  Emitter emitter_;
  std::set<std::string> accepted_;
  std::string prefix_;
  bool in_entry_ = false;
  std::size_t first_set_ = 0;  ///< Where this layer's start in Definition::equalised.
};

}  // namespace godwit
