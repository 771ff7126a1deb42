#include "calibration/allocation.hpp"

namespace godwit {

std::vector<EncodingChoice> encoding_choices(std::int64_t rows, std::int64_t columns, double bits) {
  using enum Encoding;
  std::vector<EncodingChoice> choices;
  for (const Encoding encoding : {Q2_K, Q3_K, NF4, Q4_K, Q5_K, Int6, Int8, F16}) {
    const QuantLayout& layout = quant_layout_of(encoding);
    // Fewer than four bits have slower kernels, so they serve only where nothing else would fit.
    if (is_quantised(encoding) && layout.bits < 4 && bits >= 4.5) continue;
    if (layout.group > 0 && columns % layout.block != 0) continue;
    const std::int64_t bytes = rows * row_bytes(encoding, columns);
    // Padding can make a quantised row the longer.
    std::erase_if(choices, [&](const EncodingChoice& other) { return other.bytes >= bytes; });
    choices.push_back({encoding, bytes});
  }
  return choices;
}

// Greedy: each change is the one that gains the most for its bytes.
std::vector<Encoding> allocate_bits(std::span<const std::vector<EncodingChoice>> matrices,
                                    std::int64_t budget) {
  std::vector<const EncodingChoice*> chosen;
  for (const std::vector<EncodingChoice>& choices : matrices) {
    chosen.push_back(&choices.front());
    budget -= choices.front().bytes;
  }
  for (;;) {
    double best_rate = 0;
    std::size_t matrix = 0;
    const EncodingChoice* best = nullptr;
    for (std::size_t n = 0; n < matrices.size(); ++n) {
      for (const EncodingChoice& choice : matrices[n]) {
        const std::int64_t more = choice.bytes - chosen[n]->bytes;
        if (more <= 0 || more > budget) continue;
        const double rate = (chosen[n]->divergence - choice.divergence) / static_cast<double>(more);
        if (rate <= best_rate) continue;
        best_rate = rate;
        matrix = n;
        best = &choice;
      }
    }
    if (best == nullptr) break;
    budget -= best->bytes - chosen[matrix]->bytes;
    chosen[matrix] = best;
  }
  std::vector<Encoding> encodings;
  encodings.reserve(chosen.size());
  for (const EncodingChoice* choice : chosen) encodings.push_back(choice->encoding);
  return encodings;
}

}  // namespace godwit
