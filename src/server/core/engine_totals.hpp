#pragma once

#include "godwit/engine.hpp"

// Sums of several engines' figures.

namespace godwit::server {

/// Adds what has been counted since the engine started.
void add_counters(const EngineStats& part, EngineStats& total);
/// Adds what describes the present. The chunk size becomes the largest.
void add_gauges(const EngineStats& part, EngineStats& total);

}  // namespace godwit::server
