#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace godwit::server::ai00 {

/// Takes the next chunk off the front of UTF-8 text: a part of at most `most_bytes` that `fits`,
/// ending at the strongest boundary that there is of paragraph, line, sentence, word and character.
/// It has no white space at its ends. It is empty only when the text is used up, and has one
/// character even if that does not fit.
std::string_view take_chunk(std::string_view& text, std::size_t most_bytes,
                            const std::function<bool(std::string_view)>& fits);

}  // namespace godwit::server::ai00
