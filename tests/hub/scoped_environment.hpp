#pragma once

#include <cstdlib>
#include <map>
#include <optional>
#include <string>

#include "base/system.hpp"

namespace godwit::test {

/// Changes environment variables, and puts them back on destruction.
class ScopedEnvironment {
 public:
  /// Starts with these unset.
  explicit ScopedEnvironment(std::initializer_list<const char*> names) {
    for (const char* name : names) set(name, std::nullopt);
  }
  ScopedEnvironment(const ScopedEnvironment&) = delete;
  ScopedEnvironment& operator=(const ScopedEnvironment&) = delete;
  ~ScopedEnvironment() {
    for (const auto& [name, value] : saved_) assign(name.c_str(), value);
  }

  void set(const char* name, const std::optional<std::string>& value) {
    saved_.try_emplace(name, environment(name));
    assign(name, value);
  }

 private:
  static void assign(const char* name, const std::optional<std::string>& value) {
#ifdef _WIN32
    ::_putenv_s(name, value.value_or("").c_str());
#else
    value ? ::setenv(name, value->c_str(), 1) : ::unsetenv(name);
#endif
  }

  std::map<std::string, std::optional<std::string>> saved_;
};

}  // namespace godwit::test
