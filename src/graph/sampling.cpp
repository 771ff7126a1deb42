#include "graph/sampling.hpp"

namespace godwit {

Sampler Sampler::simplified() const {
  const bool only_first = top_k == 1 || top_p == 0 || (temperature == 0 && temperature_last);
  if (temperature == 0 && !temperature_last) return {};
  if (!only_first) return *this;
  if (!typical) return {};
  return {.temperature = temperature_last ? 1 : temperature, .top_k = 1, .typical = true};
}

void Readout::clear() {
  samples.clear();
  adjustments.clear();
  masks.clear();
  queries.clear();
  scores = Scores::None;
  score_rows.clear();
  supplied.clear();
  pools.clear();
}

}  // namespace godwit
