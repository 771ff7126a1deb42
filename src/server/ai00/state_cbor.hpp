#pragma once

#include <optional>
#include <string_view>

#include "server/ai00/states.hpp"

namespace godwit::server::ai00 {

/// Takes the shape and the values from the CBOR of {name, id, default, data: {shape, data}}.
/// Nothing for bytes that are anything else.
std::optional<ForeignState> parse_cbor_state(std::string_view bytes);

}  // namespace godwit::server::ai00
