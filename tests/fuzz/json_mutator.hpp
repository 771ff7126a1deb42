#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "base/random.hpp"

namespace godwit::fuzz {

/// The offset after the JSON object that `text` starts with, or 0 if that is never closed.
std::size_t end_of_object(std::string_view text);

/// Changes one member or item of the JSON objects within `text`, often to one of a donor's. A
/// change of bytes at random seldom leaves valid JSON, and so seldom gets past its parser.
std::string mutate_json(std::string text, std::span<const std::string> donors, Random& random);

}  // namespace godwit::fuzz
