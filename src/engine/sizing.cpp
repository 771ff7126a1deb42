#include "engine/sizing.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/system.hpp"
#include "model/fit.hpp"
#include "model/memory_budget.hpp"
#include "runtime/runtime.hpp"

namespace godwit {
namespace {

/// The most that a kind of device gets by default. Less is taken where memory is short.
struct Defaults {
  int slots;
  int chunk_size;
  int chunk_beside_decode;  ///< Roughly where a step stops being bound by memory bandwidth.
  int turn;                 ///< Long enough that the copies at its ends cost little beside it.
};

constexpr Defaults kCpu{64, 256, 32, 64};
constexpr Defaults kIntegratedGpu{64, 256, 128, 64};
constexpr Defaults kDiscreteGpu{EngineOptions::kMostBatch, 2048, 1024, 512};
constexpr Defaults kCuda{EngineOptions::kMostBatch, 4096, 1024, 512};
constexpr int kSmallestChunk = Runtime::kSmallestChunk;
constexpr std::uint64_t kMostReserve = 256 << 20;
constexpr int kRowsWithLogits = 256;
constexpr std::uint64_t kDefaultSnapshots = 1024;
constexpr std::uint64_t kDefaultHostCache = std::uint64_t{2} << 30;
constexpr std::uint64_t kDefaultParking = std::uint64_t{4} << 30;
constexpr std::uint64_t kDefaultParked = 4096;
constexpr std::uint64_t kMostParkedOnDevice = 64;
constexpr int kMostVerifiedRows = 64;
/// Small batches get slots for the backups of so many sequences. Larger ones lend their free slots.
constexpr int kMostBackups = 8;
constexpr std::uint64_t kDraftCache = std::uint64_t{256} << 20;

const Defaults& defaults_for(const DeviceInfo& device) {
  if (device.kind == DeviceKind::Cpu) return kCpu;
  if (device.kind != DeviceKind::DiscreteGpu) return kIntegratedGpu;
  return device.backend == "Cuda" ? kCuda : kDiscreteGpu;
}

void check(const EngineOptions& options) {
  if (options.max_batch < 0 || options.max_batch > EngineOptions::kMostBatch) {
    fail(ErrorCode::InvalidArgument,
         "max_batch must be from 1 to {}, or 0 for the default, but is {}",
         EngineOptions::kMostBatch, options.max_batch);
  }
  if (options.max_queue < 0 || options.buffered_events < 1) {
    fail(ErrorCode::InvalidArgument,
         "max_queue must be 0 or more and buffered_events 1 or more, but they are {} and {}",
         options.max_queue, options.buffered_events);
  }
}

/// A hook on the host would see guesses that the answer does not have, and some tokens twice.
bool speculates(const Program& program, const EngineOptions& options) {
  return options.speculate == Speculation::Auto && program.logits &&
         std::ranges::none_of(program.operations, [](const Operation& operation) {
           return std::holds_alternative<HostCall>(operation);
         });
}

/// Fitted to steps of up to 32 rows, on CPUs and on an H100.
CostPrior expected_costs(const LoadedModel& model, const std::optional<LoadedModel>& draft) {
  const DeviceInfo& device = model.device->info();
  const auto parameters = static_cast<double>(model.definition.parameters());
  // Only CUDA has tensor cores for the further rows.
  CostPrior costs{.per_doubling = device.backend == "Cuda" ? 1.12 : 1.3};
  // A small model's step is bound by latency. So it costs more than its share of the weights, and
  // on a GPU the wait for the host and the slower kernels of several rows weigh more.
  if (draft)
    costs.draft = std::pow(static_cast<double>(draft->definition.parameters()) / parameters, 0.7);
  if (device.kind != DeviceKind::Cpu) costs.surcharge = 1.4 / (1 + parameters / 3e8);
  return costs;
}

/// Takes the draft's states and buffers from `free`.
DraftSizing size_draft(const LoadedModel& draft, const EngineOptions& options, int chunk_size,
                       std::uint64_t& free) {
  const Program& program = draft.definition.program;
  const std::uint64_t state_bytes = draft.device->slot_footprint(program);
  const auto need = [&](const Capacity& capacity) {
    return capacity.device_slots() * state_bytes +
           memory_need(program, capacity, *draft.device).buffers;
  };
  const auto capacity_of = [&](int slots) {
    return Capacity{slots, std::max(chunk_size, slots * DraftSizing::kMostUnread),
                    slots * DraftSizing::kCheckpoints};
  };
  int slots = DraftSizing::kMostSequences;
  if (options.max_batch > 0) slots = std::min(slots, options.max_batch);
  while (slots > 1 && need(capacity_of(slots)) > free / 4) slots /= 2;
  Capacity capacity = capacity_of(slots);
  if (need(capacity) > free) {
    fail(ErrorCode::OutOfMemory,
         "the draft model's states and buffers need {} on {}, but only {} is free. Use a smaller "
         "draft, or none.",
         format_bytes(need(capacity)), draft.device->info().id, format_bytes(free));
  }

  const bool caches = options.device_cache_bytes != 0U || options.host_cache_bytes != 0U;
  const std::uint64_t cache_bytes =
      caches ? std::min(kDraftCache, (free - need(capacity)) / 16) : 0;
  const auto snapshots = static_cast<int>(std::min(cache_bytes / state_bytes, kDefaultSnapshots));
  capacity.spare_slots += snapshots;
  free -= need(capacity);
  return {capacity, snapshots, state_bytes, cache_bytes};
}

}  // namespace

Sizing size_engine(const LoadedModel& model, const EngineOptions& options, int chunk_size,
                   const std::optional<LoadedModel>& draft) {
  check(options);
  const Program& program = model.definition.program;
  const DeviceInfo& device = model.device->info();
  const bool on_cpu = device.kind == DeviceKind::Cpu;
  const Defaults& most = defaults_for(device);
  const std::uint64_t host_free = host_memory_amount().available;
  std::uint64_t free = model.device->available_memory();
  const bool on_demand = model.device->grows_on_demand();
  const MemoryBudget& budget = MemoryBudget::of(*model.device);
  const std::uint64_t others =
      on_demand ? budget.held() + budget.weights_beside(model.identity()) : 0;
  // Layers on the host keep their states in fp32, whatever the device does.
  const std::uint64_t state_bytes =
      (model.host_layers > 0 ? model.host : model.device)->slot_footprint(program);
  const auto need = [&](int slots, int chunk) {
    return slots * state_bytes + memory_need(program, {slots, chunk}, *model.device).buffers;
  };

  const auto as_if_alone = [&] {
    return model.host_layers > 0 ? std::min(free + others, host_free) : free + others;
  };

  int chunk = chunk_size > 0 ? chunk_size : most.chunk_size;
  while (chunk_size == 0 && chunk > kSmallestChunk && need(1, chunk) > as_if_alone() / 3)
    chunk /= 2;
  SpeculationSizing speculation{.costs = expected_costs(model, draft)};
  if (speculates(program, options)) speculation.rows = std::min(chunk, kMostVerifiedRows);
  if (speculation.rows > 0 && draft) speculation.draft = size_draft(*draft, options, chunk, free);
  free = as_if_alone();  // The draft takes its memory at once, and so only from what is free now.
  int slots = options.max_batch > 0 ? options.max_batch : most.slots;
  while (options.max_batch == 0 && slots > 1 && need(slots, chunk) > free / 3 * 2) slots /= 2;
  const int max_batch = slots;
  const int with_backups = std::max(slots, 2 * std::min(slots, kMostBackups));
  if (speculation.rows > 0 &&
      need(with_backups, chunk) + options.device_cache_bytes.value_or(0) <= free)
    slots = with_backups;

  const std::uint64_t snapshot = state_bytes + program.vocabulary_size() * sizeof(float);
  const std::uint64_t rest = free - std::min(free, need(slots, chunk));
  const std::uint64_t host_rest = on_cpu ? std::min(rest, host_free) : host_free;
  const std::uint64_t device_cache = options.device_cache_bytes.value_or(
      on_cpu ? 0 : std::min(rest / 2, kDefaultSnapshots * snapshot));
  const std::uint64_t host_cache = options.host_cache_bytes.value_or(
      std::min({host_rest / 4, kDefaultHostCache, kDefaultSnapshots * snapshot}));
  const auto snapshots = [&](std::uint64_t bytes) {
    return static_cast<int>(std::min<std::uint64_t>(bytes / snapshot, Capacity::kMost));
  };

  const std::uint64_t cache_need = snapshots(device_cache) * state_bytes;
  if (need(slots, chunk) + cache_need > free) {
    fail(ErrorCode::OutOfMemory,
         "a batch of {} with a chunk size of {} needs {} on {}, and the prefix cache {} more, but "
         "only {} is free. Make one of the three smaller.",
         max_batch, chunk, format_bytes(need(slots, chunk)), device.id, format_bytes(cache_need),
         format_bytes(free));
  }

  const std::uint64_t parking_bytes = options.parking_bytes.value_or(
      std::min({host_rest / 4, kDefaultParking, kDefaultParked * state_bytes}));
  const std::uint64_t parked =
      std::min<std::uint64_t>(parking_bytes / state_bytes, Capacity::kMost);
  const auto device_parking = static_cast<int>(
      on_cpu ? 0
             : std::min({parked, (rest - cache_need) / 4 / state_bytes,
                         static_cast<std::uint64_t>(max_batch), kMostParkedOnDevice}));
  const int host_parking = static_cast<int>(parked) - device_parking;
  const MemoryNeed largest = memory_need(model, {slots, chunk});
  const std::uint64_t reserve = std::min(largest.weights, kMostReserve);
  const bool leaves_room = !on_cpu && !options.device_cache_bytes;
  return {.capacity = {slots, chunk, snapshots(device_cache) + device_parking,
                       snapshots(host_cache) + host_parking, on_demand},
          .max_batch = max_batch,
          .device_parking = device_parking,
          .host_parking = host_parking,
          .parking_bytes = parking_bytes,
          .turn = most.turn,
          .budget = {chunk, std::min(chunk, most.chunk_beside_decode), kRowsWithLogits},
          .state_bytes = state_bytes,
          .snapshot_bytes = snapshot,
          .buffer_bytes = largest.buffers,
          .reserve_bytes = reserve,
          .cache_reserve_bytes = std::max(2 * reserve, leaves_room ? device.memory / 10 : 0),
          .device_cache_bytes = device_cache,
          .host_cache_bytes = host_cache,
          .max_queue = options.max_queue,
          .buffered_events = options.buffered_events,
          .look_ahead = !on_cpu,
          .speculation = speculation};
}

}  // namespace godwit
