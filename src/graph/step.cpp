#include "graph/step.hpp"

#include <bit>

namespace godwit {

int padded_rows(int rows) {
  if (rows == 0) return 0;
  const auto power = static_cast<int>(std::bit_ceil(static_cast<unsigned>(rows)));
  return power > 32 && rows <= power / 4 * 3 ? power / 4 * 3 : power;
}

StepInfo StepInfo::padded() const {
  return {padded_rows(decode_rows), padded_rows(prompt_rows), padded_rows(output_rows)};
}

StepInfo Step::info() const {
  return StepInfo{decode_rows, static_cast<int>(rows.size()) - decode_rows,
                  static_cast<int>(outputs.size())}
      .padded();
}

}  // namespace godwit
