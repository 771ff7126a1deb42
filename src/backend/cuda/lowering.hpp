#pragma once

#include <array>

#include "backend/cuda/resources.hpp"
#include "graph/compose.hpp"

namespace godwit::cuda {

/// The names of Wkv7Args' scratch buffers. The composed form uses the first two as well.
inline constexpr std::array kWkvScratch{"att.kk", "att.term"};
inline constexpr const char* kWkvBonuses = "att.bonuses";
inline constexpr const char* kWkvPrepared = "att.prepared";

/// Composes the operations that have no kernel, and gives the kernels the buffers that they need.
Program lower(const Program& program, const Context& context);

/// Whether programmatic dependent launch may be used.
bool can_overlap(const Program& program, const Context& context);

}  // namespace godwit::cuda
