#pragma once

namespace godwit {

/// What both the processor and the operating system support.
struct ProcessorFeatures {
  bool avx2 = false;  ///< With FMA and F16C.
  bool avx_vnni = false;
  // Each of these implies AVX2 and the one before it.
  bool avx512 = false;  ///< F, BW, DQ and VL.
  bool avx512_vnni = false;
  bool avx512_bf16 = false;
  bool amx = false;  ///< Tiles of bf16, once request_amx() has succeeded.
  bool neon_dot_products = false;
};

const ProcessorFeatures& processor_features();

/// Asks the system to let every thread of this process use AMX, and returns whether it does.
bool request_amx();

}  // namespace godwit
