#pragma once

#include "base/encoding.hpp"

namespace godwit {

/// The levels of one group: value = step * (code - zero, or book[code]) + offset.
struct GroupLevels {
  float step = 0;
  float offset = 0;
};

/// What a block stores beside its codes.
class BlockScales {
 public:
  /// The nearest that the encoding can hold to the levels wanted for each of a block's groups.
  BlockScales(Encoding encoding, std::span<const GroupLevels> wanted);

  [[nodiscard]] GroupLevels levels(int group) const;
  void write(QuantisedRowWriter& writer, std::int64_t block) const;

 private:
  static constexpr int kMostGroups = 16;

  int groups_ = 0;  ///< 0 if there are no factors.
  Half scale_{};
  Half offset_{};
  std::array<std::int8_t, kMostGroups> factors_{1};
  std::array<std::int8_t, kMostGroups> offset_factors_{1};
};

/// The number of values that share their levels.
constexpr int group_size(const QuantLayout& layout) {
  return layout.group > 0 ? layout.group : layout.block;
}

/// Quantises a row in any quantised encoding. The values must be within the range of fp16. For
/// ggml's encodings they must fill whole blocks.
void quantise_row(Encoding encoding, std::span<const float> values, std::byte* row);

}  // namespace godwit
