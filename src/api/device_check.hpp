#pragma once

#include <functional>
#include <memory>
#include <string>

#include "graph/device.hpp"

// Runs the demo model on a device, and compares its logits with the CPU's at fp32.

namespace godwit {

struct CheckResult {
  std::string weights;  ///< As in "fp16" or "Int8".
  std::string step;     ///< As in "decode 8" or "prefill 64".
  double error = 0;     ///< The largest difference of a logit.
  double limit = 0;
  std::string failure;  ///< What was thrown instead of a result, if anything.

  [[nodiscard]] bool passed() const { return failure.empty() && error <= limit; }
};

/// Tries every class of step with each kind of weights, and reports each result as it comes.
void check_device(const std::shared_ptr<Device>& device,
                  const std::function<void(const CheckResult&)>& report);

/// Makes a short check, unless this card has passed one with this driver and version of Godwit.
/// Throws Numeric if it fails. A lack of memory is no verdict, and is left for loading to report.
void require_sound(const std::shared_ptr<Device>& device);

}  // namespace godwit
