#pragma once

namespace godwit::reference {

enum class Version {
  V4,
  V5NoGate,  ///< One decay and one bonus a head.
  V5Gate,    ///< The same, with a gate.
  V52,       ///< A decay and a bonus for each channel.
  V6,
  V7,
};

}  // namespace godwit::reference
