#pragma once

namespace godwit {

/// What both the processor and the operating system support. On x86, each implies those before it.
struct ProcessorFeatures {
  bool avx2 = false;    ///< With FMA and F16C.
  bool avx512 = false;  ///< F, BW, DQ, VL and VNNI.
  bool avx512_bf16 = false;
  bool amx = false;  ///< Tiles of bf16, once request_amx() has succeeded.
  bool neon_dot_products = false;
};

const ProcessorFeatures& processor_features();

/// Asks the system to let every thread of this process use AMX, and returns whether it does.
bool request_amx();

}  // namespace godwit
