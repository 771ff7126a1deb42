#pragma once

#include <span>
#include <string>

#include "godwit/chat.hpp"

namespace godwit {

/// The list of tools for the system turn, as G1 was trained to read it: a tool on each line, whose
/// `arguments` are the bare map of its properties.
std::string describe_tools(std::span<const Tool> tools, bool must_call);

}  // namespace godwit
