#pragma once

#include <nlohmann/json.hpp>

#include "base/byte_source.hpp"

namespace godwit::cli {

/// Throws BadFormat, with `remedy` as the message's last sentence.
nlohmann::json read_json(const ByteSource& source, const char* remedy);

}  // namespace godwit::cli
