#pragma once

#include "backend/cuda/matmul.hpp"

namespace godwit::cuda {

/// Whether hopper_matmuls() takes a matmul.
bool suits_hopper(const MatMulEnv& env, const MatMulArgs& matmul);

/// As unquantised_matmuls(), on the sm_90 kernels.
void hopper_matmuls(const MatMulEnv& env, std::span<const MatMulArgs> matmuls, bool by_input);

}  // namespace godwit::cuda
