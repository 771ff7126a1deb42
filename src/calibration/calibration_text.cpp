#include "calibration/calibration_text.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace godwit {

CalibrationText calibration_text(const std::shared_ptr<const ByteSource>& text,
                                 const std::shared_ptr<const Tokenizer>& tokenizer) {
  // With fewer, the fit would learn the text's accidents.
  constexpr std::int64_t kLeastWindows = 64;
  constexpr std::int64_t kMostWindows = 144;
  constexpr int kHeldOutOneIn = 9;
  constexpr int kLength = kWindow - 1;  // Token 0 comes first.
  Passages passages = text_passages(text, tokenizer, 0, kLength);
  const PassageCounts counts = count_passages(passages, *tokenizer);
  const std::int64_t whole = counts.tokens / kLength;
  if (whole < kLeastWindows) {
    constexpr std::int64_t kNeeded = kLeastWindows * kLength;
    const std::string bytes =
        counts.tokens == 0 ? ""
                           : fmt::format(", or about {} kB of such text",
                                         ceil_div(kNeeded * counts.bytes / counts.tokens, 1000));
    fail(ErrorCode::InvalidArgument,
         "{} has {} tokens, and calibration needs at least {}{}. Give a longer text.", text->name(),
         counts.tokens, kNeeded, bytes);
  }
  const std::int64_t wanted = std::min(whole, kMostWindows);
  CalibrationText result;
  for (std::int64_t n = 0, taken = 0; taken < wanted; ++n) {
    const std::optional<Passage> passage = passages();
    if (!passage) fail(ErrorCode::BadFormat, "{} changed while it was read.", text->name());
    if (n < taken * whole / wanted) continue;
    auto& part = ++taken % kHeldOutOneIn == 0 ? result.held_out : result.fitted;
    part.insert(part.end(), passage->tokens.begin(), passage->tokens.end());
  }
  return result;
}

}  // namespace godwit
