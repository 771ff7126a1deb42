#pragma once

#include <cstring>
#include <span>

#include "base/error.hpp"
#include "godwit/godwit.h"
#include "godwit/model.hpp"

// NOLINTBEGIN(readability-identifier-naming): godwit.h names them.
struct godwit_model {
  godwit::Model model;
  godwit_model_info info;
};

struct godwit_state {
  godwit::ModelState state;
};
// NOLINTEND(readability-identifier-naming)

namespace godwit::c {

/// Makes the exception that is being handled this thread's last error.
godwit_status report_exception() noexcept;

godwit_status guarded(const auto& action) noexcept {
  try {
    action();
    return GODWIT_OK;
  } catch (...) {
    return report_exception();
  }
}

/// Becomes GODWIT_ERROR_TOO_SMALL.
struct TooSmall : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail(ErrorCode::InvalidArgument, "`{}` is NULL", name);
  return *pointer;
}

template <class T>
std::span<T> array_of(T* items, std::size_t count, const char* name) {
  return {count == 0 ? items : &required(items, name), count};
}

inline std::string text_of(const char* text, const char* name) { return &required(text, name); }

/// Checks a struct that starts with its size. One from an earlier header has the `earlier` size,
/// and the fields that it lacks are zero.
template <class T>
T sized(const T* given, const char* name, std::size_t earlier = sizeof(T)) {
  if (required(given, name).size != sizeof(T) && given->size != earlier) {
    fail(ErrorCode::InvalidArgument,
         "`{}` gives its size as {}, but this library's has {}. Start it from its INIT macro, and "
         "use a library as new as the header.",
         name, given->size, sizeof(T));
  }
  T whole{};
  std::memcpy(&whole, given, given->size);
  return whole;
}

}  // namespace godwit::c
