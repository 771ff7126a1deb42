#pragma once

#include <span>
#include <string>
#include <string_view>

// A prompt marks turns and tools' results with plain text. These keep a message from forging them.
// A line ends at any of Unicode's line breaks, and a line of white space is blank.

namespace godwit {

/// What marks a tool's result in a user's turn: the heading after a fenced call, or else the tags.
inline constexpr std::string_view kToolResultHeading = "Function output:";
inline constexpr std::string_view kToolResultTag = "<tool_response>";
inline constexpr std::string_view kToolResultTagEnd = "</tool_response>";

/// Trims a message and removes its blank lines, since one would end the turn.
std::string single_paragraph(std::string_view text);

/// Trims a message, and removes only the blank lines that come before a speaker's name and a colon.
std::string without_turns(std::string_view text, std::span<const std::string_view> speakers);

/// Puts quotes around each heading or tag of a tool's result that begins a line.
std::string without_tool_results(std::string_view text);

}  // namespace godwit
