#pragma once

#include "calibration/calibration_text.hpp"
#include "graph/device.hpp"
#include "model/checkpoint.hpp"

namespace godwit {

struct CalibrationOptions {
  static constexpr double kLeastBits = 3;
  static constexpr double kMostBits = 8.5;

  /// The result is no larger than with a scheme of so many bits a weight, such as NF4's 4.5.
  double bits = 4.5;
  int threads = 1;
  /// Told what is about to be done, as in "Fitting layer 3 of 24". May be empty.
  std::function<void(const std::string&)> report;
};

struct Calibrated {
  Checkpoint checkpoint;  ///< Its matrices are stored quantised, for save_model().
  double divergence = 0;  ///< The mean KL divergence from 16 bits on the held-out text, in nats.
};

/// Quantises a model in two passes. The first measures how far each matrix's error moves the
/// output, and shares out the bits. The second fits each matrix to its inputs.
Calibrated calibrate(const Checkpoint& checkpoint, const CalibrationText& text, Device& device,
                     const CalibrationOptions& options);

}  // namespace godwit
