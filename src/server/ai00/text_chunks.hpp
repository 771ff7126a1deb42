#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace godwit::server::ai00 {

/// Removes and returns the next chunk of UTF-8 text. It has at most `most_bytes`, satisfies `fits`,
/// and ends at the strongest boundary available: paragraph, line, sentence, word or character. It
/// is trimmed, and is empty only at the end of the text: a single character is returned even if it
/// does not fit.
std::string_view take_chunk(std::string_view& text, std::size_t most_bytes,
                            const std::function<bool(std::string_view)>& fits);

}  // namespace godwit::server::ai00
