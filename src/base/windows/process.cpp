#include <array>
#include <csignal>
#include <thread>
#include <vector>

#include "base/abort_guard.hpp"
#include "base/broken_pipes.hpp"
#include "base/descriptor.hpp"
#include "base/desktop.hpp"
#include "base/input_watch.hpp"
#include "base/platform.hpp"
#include "base/shared_library.hpp"
#include "base/system.hpp"
#include "base/windows/win32.hpp"

// This needs windows.h before it.
#include <shellapi.h>

namespace godwit {
namespace {

/// The folder of godwit.exe or godwit.dll, whichever holds this code.
std::filesystem::path own_folder() {
  HMODULE module = nullptr;
  ::GetModuleHandleExW(
      GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
      reinterpret_cast<const wchar_t*>(&own_folder), &module);
  std::wstring file(1 << 15, L'\0');
  file.resize(::GetModuleFileNameW(module, file.data(), file.size()));
  return std::filesystem::path(file).parent_path();
}

/// Where to look for the library that Linux calls `name`. A bare name means the system's folder.
/// None is the current folder, or a path of Linux, which here any user could create.
std::vector<std::filesystem::path> places_of(const std::string& name) {
  constexpr std::string_view kBlas = "libcublasLt.so.";
  if (name.find('/') != std::string::npos) return {};
  if (name.starts_with(kBlas)) {
    const std::string file = "cublasLt64_" + name.substr(kBlas.size()) + ".dll";
    std::vector places{own_folder() / file};
    if (const std::optional<std::string> toolkit = environment("CUDA_PATH"))
      places.push_back(std::filesystem::path(*toolkit) / "bin" / "x64" / file);
    return places;
  }
  const std::string file = name == "libvulkan.so.1" ? "vulkan-1.dll" : name;
  return {own_folder() / file, file};
}

}  // namespace

std::optional<std::string> environment(const char* name) {
  const std::wstring wide_name = widen(name);
  std::wstring value(::GetEnvironmentVariableW(wide_name.c_str(), nullptr, 0), L'\0');
  value.resize(::GetEnvironmentVariableW(wide_name.c_str(), value.data(), value.size()));
  if (!value.empty()) return narrow(value);
  // Only shells that come from Unix set HOME.
  return wide_name == L"HOME" ? environment("USERPROFILE") : std::nullopt;
}

bool is_empty_in_environment(const char* name) {
  return ::GetEnvironmentVariableW(widen(name).c_str(), nullptr, 0) == 1;
}

std::optional<SharedLibrary> SharedLibrary::open(std::span<const std::string> candidates) {
  for (const std::string& name : candidates) {
    for (const std::filesystem::path& path : places_of(name)) {
      if (HMODULE module = ::LoadLibraryExW(path.c_str(), nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32))
        return SharedLibrary(module);
    }
  }
  return std::nullopt;
}

void* SharedLibrary::symbol(const char* name) const {
  return reinterpret_cast<void*>(::GetProcAddress(static_cast<HMODULE>(handle_), name));
}

// Rust aborts by __fastfail, which no handler sees.
bool survives_abort(const std::function<void()>& call) {
  call();
  return true;
}

void terminate_at_end_of_input() {
  std::thread([] {
    const Descriptor input = Descriptor::standard_input();
    std::array<std::byte, 256> ignored{};
    while (input.read(ignored) > 0) continue;
    std::raise(SIGTERM);
  }).detach();
}

bool open_in_browser(const std::string& url) {
  constexpr std::intptr_t kLastError = 32;
  return reinterpret_cast<std::intptr_t>(::ShellExecuteW(
             nullptr, L"open", widen(url).c_str(), nullptr, nullptr, SW_SHOWNORMAL)) > kLastError;
}

// There is no SIGPIPE, and no limit on sockets to raise.
void survive_broken_pipes() {}

std::int64_t raise_open_file_limit(std::int64_t wanted) { return wanted; }

bool needs_reuse_address() { return false; }

std::error_code create_link(const std::filesystem::path&, const std::filesystem::path&) {
  return std::make_error_code(std::errc::not_supported);
}

std::optional<std::filesystem::path> system_certificates() { return std::nullopt; }

}  // namespace godwit
