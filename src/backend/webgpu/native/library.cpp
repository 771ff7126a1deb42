#include "backend/webgpu/native/library.hpp"

#include <array>

#include "base/error.hpp"
#include "base/shared_library.hpp"

namespace godwit::webgpu {
namespace {

Library load() {
  // By name alone: the program's run path has the folder, in a build and once installed.
  const std::array<std::string, 1> candidates{GODWIT_WGPU_LIBRARY};
  const std::optional<SharedLibrary> file = SharedLibrary::open(candidates);
  if (!file) {
    fail(ErrorCode::NotFound,
         "{} is missing, or a library that it needs, such as libgcc. Put it on the library path",
         candidates.back());
  }

  Library library;
  bool complete = true;
#define GODWIT_WGPU_BIND(name) complete &= file->bind(library.name, "wgpu" #name);
  GODWIT_WGPU_FUNCTIONS(GODWIT_WGPU_BIND)
#undef GODWIT_WGPU_BIND
  if (!complete) fail(ErrorCode::NotFound, "{} is too old. Install version 27", candidates.back());

  // OpenGL is left out: its adapters repeat the others, with fewer features.
  WGPUInstanceExtras extras{};
  extras.chain.sType = static_cast<WGPUSType>(WGPUSType_InstanceExtras);
  extras.backends = WGPUInstanceBackend_Primary;
  extras.flags = WGPUInstanceFlag_DiscardHalLabels;
  const WGPUInstanceDescriptor descriptor{.nextInChain = &extras.chain};
  library.instance = library.CreateInstance(&descriptor);
  return library;
}

}  // namespace

const Library& wgpu() {
  static const Library library = load();
  return library;
}

}  // namespace godwit::webgpu
