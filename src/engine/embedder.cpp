#include "engine/embedder.hpp"

namespace godwit {
namespace {

constexpr int kSlots = 16;
constexpr int kLongestChunk = 512;
constexpr std::size_t kKeptIdle = 1;
constexpr int kPartOfParking = 8;

LanguageModel up_to_layer(LanguageModel language, int layer) {
  Definition& definition = language.model.definition;
  Program& program = definition.program;
  const std::size_t end = definition.layers[layer + 1].operation;
  for (LayerStart& start : definition.layers) start.operation = std::min(start.operation, end);
  program.operations.resize(end);
  program.logits = program.buffer({"layer_output", definition.info.width, RowSet::Outputs});
  program.operations.emplace_back(SelectOutputs{definition.carried.front(), program.logits});
  return language;
}

void add(EngineStats& total, const EngineStats& part) {
  total.queued += part.queued;
  total.running += part.running;
  total.parked += part.parked;
  total.preemptions += part.preemptions;
  total.steps += part.steps;
  total.read_tokens += part.read_tokens;
}

}  // namespace

Embedder::Embedder(LanguageModel language, const EngineOptions& options, const Sizing& generation)
    : language_(std::move(language)),
      options_{.max_batch = kSlots,
               .max_queue = options.max_queue,
               .device_cache_bytes = 0,
               .host_cache_bytes = 0,
               .parking_bytes = generation.parking_bytes / kPartOfParking,
               .speculate = Speculation::Off},
      chunk_size_(std::min(generation.capacity.chunk_size, kLongestChunk)) {}

Generation Embedder::submit(PreparedRequest request) {
  const int layer = request.embedding->layer;
  const std::lock_guard starting(starting_);
  if (!schedulers_.contains(layer)) {
    std::vector<std::shared_ptr<Scheduler>> dropped;
    std::unique_lock lock(mutex_);
    for (auto entry = schedulers_.begin();
         entry != schedulers_.end() && schedulers_.size() > kKeptIdle;) {
      if (!entry->second->idle()) {
        ++entry;
        continue;
      }
      add(retired_, entry->second->stats());
      dropped.push_back(std::move(entry->second));
      entry = schedulers_.erase(entry);
    }
    lock.unlock();
    dropped.clear();

    LanguageModel cut = up_to_layer(language_, layer);
    const Sizing sizing = size_engine(cut.model, options_, chunk_size_);
    auto scheduler = std::make_shared<Scheduler>(std::move(cut), sizing);
    lock.lock();
    schedulers_.emplace(layer, std::move(scheduler));
  }
  return schedulers_.at(layer)->submit(std::move(request));
}

void Embedder::add_to(EngineStats& stats) const {
  const std::lock_guard lock(mutex_);
  add(stats, retired_);
  for (const auto& [layer, scheduler] : schedulers_) add(stats, scheduler->stats());
}

}  // namespace godwit
