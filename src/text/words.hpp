#pragma once

#include <functional>
#include <string>
#include <string_view>

// What happens to text before byte-pair encoding. Both steps take time in proportion to the text,
// or nearly, and pass on bytes that are not UTF-8.

namespace godwit {

/// Unicode's Normalization Form C.
std::string to_nfc(std::string_view text);

/// Splits text by the pattern of GPT-2 and GPT-NeoX. A byte outside UTF-8 is a word of its own.
void for_each_word(std::string_view text, const std::function<void(std::string_view)>& visit);

}  // namespace godwit
