#pragma once

#include "calibration/calibration_text.hpp"
#include "graph/device.hpp"
#include "model/encoder.hpp"

// Running a model a part at a time, so that a device needs room for only one layer.

namespace godwit {

/// Windows of text on their way through a model. A copy shares what neither has changed since.
struct Activations {
  std::span<const TokenId> tokens;
  /// [token][channel] for each of Definition::carried, once a stage has written it.
  std::vector<std::shared_ptr<std::vector<float>>> carried;
};

/// The embedding, one layer, or the head, with its weights on a device.
class Stage {
 public:
  /// `layer` is -1 for the embedding, and the number of layers for the head.
  Stage(const Definition& definition, int layer, Device& device, WeightEncoder& encoder);

  [[nodiscard]] const Weights& weights() const { return weights_; }
  /// What a matrix multiplies. Unset for a table.
  [[nodiscard]] BufferId input_of(WeightId matrix) const;
  /// Unset except in the head.
  [[nodiscard]] BufferId logits() const { return logits_; }
  /// A stand-in for one of its matrices. `values` has a row for each output, or token.
  [[nodiscard]] std::shared_ptr<const Weight> upload(WeightId matrix,
                                                     const TensorView& values) const;

 private:
  friend class StageRunner;

  [[nodiscard]] std::shared_ptr<const Weight> load(const WeightSource& source, WeightId id) const;

  Device& device_;
  WeightEncoder& encoder_;
  int layer_;
  std::vector<BufferId> carried_;
  Program program_;
  Weights weights_;
  BufferId logits_;
};

/// A stage bound to its own weights or to stand-ins.
class StageRunner {
 public:
  /// `watch` gets the rows of the `watched` buffers after each step.
  StageRunner(const Stage& stage, const Weights& weights, std::vector<BufferId> watched = {},
              HostCallback watch = {});
  StageRunner(const StageRunner&) = delete;
  StageRunner& operator=(const StageRunner&) = delete;

  [[nodiscard]] int step_rows() const { return runs_ * run_length_; }
  /// Takes all windows through the stage. Throws Numeric if a result is not finite.
  void run(Activations& activations);
  /// The same for one step's rows, which changes activations that are shared.
  void step(Activations& activations, std::size_t first_row);

 private:
  void give(std::span<const HostRows> buffers) const;
  void take(std::span<const HostRows> buffers) const;

  int layer_;
  int runs_;
  int run_length_;
  // Places in Activations::carried.
  std::vector<std::size_t> read_;
  std::vector<std::size_t> written_;
  std::vector<std::size_t> widths_;
  std::shared_ptr<Executor> executor_;
  std::unique_ptr<StepJob> job_;
  Activations* current_ = nullptr;
  std::size_t first_row_ = 0;
};

}  // namespace godwit
