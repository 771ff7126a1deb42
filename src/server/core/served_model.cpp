#include "server/core/served_model.hpp"

#include <utility>

#include "base/integer.hpp"
#include "server/core/engine_totals.hpp"
#include "server/core/uuid.hpp"

namespace godwit::server {

ServedModel::ServedModel(ModelBundle bundle, const EngineOptions& engine)
    : bundle_(std::move(bundle)), router_(bundle_.replicas.size()) {
  for (const Model& replica : bundle_.replicas)
    engines_.emplace_back(replica, engine, bundle_.states);
}

EngineStats ServedModel::stats() const {
  EngineStats total;
  for (const Engine& engine : engines_) {
    const EngineStats part = engine.stats();
    add_counters(part, total);
    add_gauges(part, total);
  }
  return total;
}

Engine& ServedModel::engine_for(const Request& request, const Prompt& prompt) {
  if (engines_.size() == 1) return engines_.front();
  std::vector<int> loads;
  for (const Engine& engine : engines_) {
    const EngineStats stats = engine.stats();
    loads.push_back(stats.running + stats.queued);
  }
  return engines_[router_.choose(request, prompt, loads)];
}

Generation ServedModel::submit(const Request& request) {
  return engine_for(request, request.prompt).submit(request);
}

void ServedModel::submit_each(const Request& request, std::span<const Prompt> prompts,
                              const std::function<void(Generation)>& take) {
  const std::size_t run = ceil_div(prompts.size(), engines_.size());
  for (std::size_t first = 0; first < prompts.size(); first += run) {
    Engine& engine = run == 1 ? engine_for(request, prompts[first]) : engines_[first / run];
    engine.submit_each(request, prompts.subspan(first, std::min(run, prompts.size() - first)),
                       take);
  }
}

StateChoice state_by_id(std::string_view id) {
  std::string key = canonical_id(id);
  if (key.empty() || key == kNilUuid) return {};
  return key;
}

void configure_state(StateRegistry& states, NamedState state, bool is_default) {
  const StateChoice given = state_by_id(state.id);
  const std::string id =
      std::holds_alternative<std::string>(given) ? std::get<std::string>(given) : random_uuid();
  state.id = id;
  states.pin(std::move(state));
  if (is_default) states.set_default(id);
}

}  // namespace godwit::server
