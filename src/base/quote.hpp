#pragma once

#include <string>
#include <string_view>

namespace godwit {

/// Text from a file, made safe for a message: in double quotes, cut short if it is long, and with
/// every byte that is not printable ASCII written as \xHH.
std::string quote(std::string_view text);

}  // namespace godwit
