#pragma once

#include <array>

#include "backend/cuda/resources.hpp"
#include "graph/program.hpp"

namespace godwit::cuda {

/// These lose nothing in their composed form.
template <class Op>
constexpr bool kComposed = std::is_same_v<Op, FeedForward> || std::is_same_v<Op, Head>;

/// The buffers that Wkv7Args adds. The composed form has the first two as well.
inline constexpr std::array kWkvScratch{"att.kk", "att.term"};
inline constexpr const char* kWkvBonuses = "att.bonuses";
inline constexpr const char* kWkvPrepared = "att.prepared";

/// Composes the operations that have no kernel, and gives the kernels the buffers that they need.
Program lower(const Program& program, const Context& context);

/// Whether kernels may start before those ahead of them have ended.
bool can_overlap(const Program& program, const Context& context);

}  // namespace godwit::cuda
