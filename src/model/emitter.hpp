#pragma once

#include <initializer_list>
#include <map>
#include <span>
#include <vector>

#include "model/definition.hpp"

namespace godwit {

/// Appends operations to a definition. It groups matmuls that can run together, and runs the hooks.
/// A fused operation with a hooked point inside is replaced by its composed form, in that layer
/// only. An equalised buffer holds its true values while a hook uses it.
class Emitter {
 public:
  Emitter(Definition& definition, std::span<const Hook> hooks);

  /// -1 is the input, and the number of layers is the output.
  void begin_layer(int layer);
  [[nodiscard]] int layer() const { return layer_; }

  void emit(const Operation& operation);
  void reach(std::initializer_list<HookPoint> points);
  [[nodiscard]] bool is_hooked(HookPoint point) const;
  [[nodiscard]] bool is_layer_hooked() const;
  /// For a buffer that holds a set's scaled channels only until it is next written.
  void mark_scaled(BufferId buffer, std::string set) { scaled_[buffer.index] = std::move(set); }

  /// Starts the operations of the next entry point, which no hook applies to.
  void begin_entry(BufferId result);

  /// Throws if a hook's point was never reached.
  void finish();

 private:
  [[nodiscard]] bool applies(const Hook& hook, HookPoint point) const;
  [[nodiscard]] bool has_hook_inside(const Operation& operation) const;
  void append(const Operation& operation);
  void flush_products();
  void run(const Hook& hook);
  void rescale(BufferId buffer, float power);

  Definition& definition_;
  std::span<const Hook> hooks_;
  std::vector<bool> reached_;
  int layer_ = -1;
  bool in_entry_ = false;
  std::vector<BufferId> live_;  ///< In the order in which they were last written.
  std::map<int, std::string> scaled_;
  /// Matmuls that are not yet appended. Each wave depends on the one before.
  std::vector<MatMuls> waves_;
};

}  // namespace godwit
