#include "graph/program.hpp"

#include <algorithm>

namespace godwit {

BufferId Program::buffer(const BufferSpec& spec) {
  auto found = std::ranges::find(buffers, spec);
  if (found == buffers.end()) found = buffers.insert(found, spec);
  return {static_cast<int>(found - buffers.begin())};
}

WeightId Program::add(WeightSpec spec) {
  weights.push_back(std::move(spec));
  return {static_cast<int>(weights.size()) - 1};
}

StateId Program::add(StateSpec spec) {
  states.push_back(std::move(spec));
  return {static_cast<int>(states.size()) - 1};
}

std::int64_t Program::weight_bytes() const {
  std::int64_t total = 0;
  for (const WeightSpec& weight : weights) total += weight.bytes();
  return total;
}

std::int64_t Program::state_size() const {
  std::int64_t total = 0;
  for (const StateSpec& state : states) total += state.size();
  return total;
}

std::int64_t Program::slot_bytes() const {
  std::int64_t total = 0;
  for (const StateSpec& state : states) total += row_bytes(state.encoding, state.size());
  return total;
}

}  // namespace godwit
