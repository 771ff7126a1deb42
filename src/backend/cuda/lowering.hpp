#pragma once

#include <array>

#include "backend/cuda/resources.hpp"
#include "graph/compose.hpp"

namespace godwit::cuda {

/// The names of prefill's scratch buffers. Wkv7's composed form uses the first two as well.
inline constexpr std::array kWkvScratch{"att.kk", "att.term"};
inline constexpr const char* kWkvBonuses = "att.bonuses";
inline constexpr const char* kWkvPrepared = "att.prepared";

/// Composes the operations that have no kernel, and gives the kernels the buffers that they need.
/// The states that are still quantisable afterwards are kept as int16.
Program lower(const Program& program, const Context& context);

/// Whether an operation uses a buffer other than to overwrite it by a matmul or feed Wkv7.
bool touches(const Operation& operation, BufferId id);

/// Whether a scan takes the kernels for kFusedHeadSize.
bool is_fused(const Program& program, const Scan6& scan);

/// Whether programmatic dependent launch may be used.
bool can_overlap(const Program& program, const Context& context);

}  // namespace godwit::cuda
