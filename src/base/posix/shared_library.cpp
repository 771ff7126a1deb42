#include "base/shared_library.hpp"

#include <dlfcn.h>

namespace godwit {

std::optional<SharedLibrary> SharedLibrary::open(std::span<const std::string> candidates) {
  for (const std::string& name : candidates) {
    if (void* handle = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) return SharedLibrary(handle);
  }
  return std::nullopt;
}

void* SharedLibrary::symbol(const char* name) const { return ::dlsym(handle_, name); }

}  // namespace godwit
