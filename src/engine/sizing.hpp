#pragma once

#include "godwit/engine.hpp"
#include "model/model.hpp"
#include "runtime/plan.hpp"

namespace godwit {

/// How a scheduler is set up.
struct Sizing {
  /// Of the spare slots and of the host slots, the last are for parking, and the rest are the
  /// prefix cache's.
  Capacity capacity;
  int device_parking = 0, host_parking = 0;
  std::uint64_t parking_bytes = 0;
  /// How many steps a sequence keeps its slot while a call that has none is parked.
  int turn = 0;
  StepBudget budget;
  std::uint64_t snapshot_bytes = 0;
  std::uint64_t device_cache_bytes = 0, host_cache_bytes = 0;
  int max_queue = 0;
  int buffered_events = 0;
  /// Whether a step starts before the previous step's tokens have reached the host. A CPU gains
  /// nothing by that.
  bool look_ahead = false;
};

/// Fills in what the options leave open, from the memory that is free beside the loaded model.
/// `chunk_size` may be 0 too. Throws InvalidArgument, or OutOfMemory for what does not fit.
Sizing size_engine(const LoadedModel& model, const EngineOptions& options, int chunk_size);

}  // namespace godwit
