#pragma once

#include <vector>

#include "backend/cuda/matmul.hpp"
#include "graph/program.hpp"

namespace godwit::cuda {

/// The scratch memory for dequantising a program's matrices; 0 if none is quantised.
std::size_t dequant_scratch_bytes(const Program& program);

/// Launches independent matmuls with quantised matrices. Small matmuls in `plain`, whose matrices
/// have a row per output, may share those launches, and are then removed from it. A matrix that no
/// kernel dequantises in registers is dequantised into `scratch` first.
void quantised_matmuls(const MatMulEnv& env, std::span<std::byte> scratch,
                       std::vector<MatMulArgs> quantised, std::vector<MatMulArgs>& plain);

}  // namespace godwit::cuda
