#include "graph/step.hpp"

#include <bit>

namespace godwit {

int padded_rows(int rows) {
  if (rows == 0) return 0;
  const auto power = static_cast<int>(std::bit_ceil(static_cast<unsigned>(rows)));
  return power > 32 && rows <= power / 4 * 3 ? power / 4 * 3 : power;
}

StepInfo StepInfo::padded() const {
  return {padded_rows(decode_rows), padded_rows(prefill_rows), padded_rows(output_rows), pass};
}

StepInfo Step::info() const {
  return StepInfo{decode_rows, static_cast<int>(rows.size()) - decode_rows,
                  static_cast<int>(outputs.size()), pass}
      .padded();
}

int Step::count(RowSet set) const {
  return static_cast<int>(set == RowSet::Tokens ? rows.size()
                                                : (set == RowSet::Outputs ? outputs : runs).size());
}

std::vector<int> Step::slots(RowSet set) const {
  std::vector<int> result(count(set));
  for (int i = 0; i < count(set); ++i) {
    result[i] = rows[set == RowSet::Tokens ? i : (set == RowSet::Outputs ? outputs : runs)[i]].slot;
  }
  return result;
}

}  // namespace godwit
