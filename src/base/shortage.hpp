#pragma once

#include <exception>
#include <new>
#include <system_error>

namespace godwit {

/// What the host ran out of, if that is what a standard exception means. Otherwise null.
inline const char* shortage_of(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return "memory";
  // A thread could not be started.
  const auto* system = dynamic_cast<const std::system_error*>(&error);
  if (system != nullptr && system->code() == std::errc::resource_unavailable_try_again)
    return "memory or threads";
  return nullptr;
}

}  // namespace godwit
