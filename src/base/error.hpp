#pragma once

#include <utility>

#include <fmt/core.h>

#include "godwit/error.hpp"

namespace godwit {

/// Throws an Error with a formatted message.
template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(code, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace godwit
