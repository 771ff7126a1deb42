#pragma once

#include "engine/passages.hpp"

namespace godwit {

/// Text is read in windows of this many tokens, each from the blank state.
inline constexpr int kWindow = 512;

/// Whole windows, end to end.
struct CalibrationText {
  std::vector<TokenId> fitted;
  std::vector<TokenId> held_out;
};

/// Takes windows evenly from the whole text, and holds out one in nine. Refuses too little.
CalibrationText calibration_text(const std::shared_ptr<const ByteSource>& text,
                                 const std::shared_ptr<const Tokenizer>& tokenizer);

}  // namespace godwit
