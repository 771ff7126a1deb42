#pragma once

#include <string>
#include <string_view>

#include <windows.h>

namespace godwit {

/// From UTF-8 to UTF-16, and back.
std::wstring widen(std::string_view text);
std::string narrow(std::wstring_view text);

}  // namespace godwit
