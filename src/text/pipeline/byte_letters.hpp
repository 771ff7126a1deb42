#pragma once

#include <optional>
#include <string>
#include <string_view>

// A byte-level vocabulary spells each byte as a visible character: Latin-1's own, or the next from
// U+0100 on.

namespace godwit::pipeline {

std::string to_byte_letters(std::string_view bytes);

/// Nothing if the text has any other character.
std::optional<std::string> from_byte_letters(std::string_view letters);

}  // namespace godwit::pipeline
