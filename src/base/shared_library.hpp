#pragma once

#include <optional>
#include <span>
#include <string>

namespace godwit {

/// A library opened at run time, so that a machine without it can still start the program.
/// It stays loaded until the process ends.
class SharedLibrary {
 public:
  /// Opens the first of these names or paths that loads.
  static std::optional<SharedLibrary> open(std::span<const std::string> candidates);

  /// Points `function` at the symbol. False if the library lacks it.
  template <class Function>
  bool bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(symbol(name));
    return function != nullptr;
  }

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}
  [[nodiscard]] void* symbol(const char* name) const;

  void* handle_;
};

}  // namespace godwit
