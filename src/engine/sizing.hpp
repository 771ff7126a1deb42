#pragma once

#include "engine/speculation/step_costs.hpp"
#include "godwit/engine.hpp"
#include "model/model.hpp"
#include "runtime/plan.hpp"

namespace godwit {

struct DraftSizing {
  static constexpr int kMostSequences = 8;
  static constexpr int kMostGuesses = 7;
  static constexpr int kCheckpoints = kMostGuesses - 1;  ///< For each slot.
  /// The most tokens of a sequence that the first step of its guesses reads.
  static constexpr int kMostUnread = 8;

  /// Of the spare slots, the last are the prefix cache's, and the rest are checkpoints.
  Capacity capacity;
  int snapshots = 0;
  std::uint64_t state_bytes = 0, cache_bytes = 0;
};

struct SpeculationSizing {
  static constexpr int kMostSequences = 16;  ///< In a larger batch, none guesses.

  int rows = 0;  ///< The most in a step that verifies guesses. 0 turns speculation off.
  CostPrior costs;
  std::optional<DraftSizing> draft;
};

/// How a scheduler is set up.
struct Sizing {
  /// Of the spare slots and of the host slots, the last are for parking, and the rest are the
  /// prefix cache's.
  Capacity capacity;
  /// The slots that no sequence holds, among them any beyond these, are speculation's backups.
  int max_batch = 0;
  int device_parking = 0, host_parking = 0;
  std::uint64_t parking_bytes = 0;
  /// How many steps a sequence keeps its slot while a call that has none is parked.
  int turn = 0;
  StepBudget budget;
  std::uint64_t state_bytes = 0, snapshot_bytes = 0;
  std::uint64_t buffer_bytes = 0;  ///< What the largest step needs.
  /// What a slot must leave free on the device: for prepared jobs and libraries, and if it is a
  /// cache's, for other programs too.
  std::uint64_t reserve_bytes = 0, cache_reserve_bytes = 0;
  std::uint64_t device_cache_bytes = 0, host_cache_bytes = 0;
  int max_queue = 0;
  int buffered_events = 0;
  /// Whether a step starts before the previous step's tokens have reached the host. A CPU gains
  /// nothing by that.
  bool look_ahead = false;
  SpeculationSizing speculation;
};

/// Fills in what the options leave open, from the memory that would be free if the process had no
/// other engine on the device. These are upper limits, since memory is taken as it is needed.
/// `chunk_size` may be 0 too. Throws InvalidArgument, or OutOfMemory for what does not fit.
Sizing size_engine(const LoadedModel& model, const EngineOptions& options, int chunk_size,
                   const std::optional<LoadedModel>& draft = {});

}  // namespace godwit
