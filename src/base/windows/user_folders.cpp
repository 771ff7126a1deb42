#include "base/user_folders.hpp"

#include <array>
#include <memory>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/system.hpp"
#include "base/windows/win32.hpp"

// This needs windows.h before it.
#include <sddl.h>

namespace godwit {
namespace {

using LocalMemory = std::unique_ptr<void, decltype(&::LocalFree)>;

/// An ACL that gives this user everything, inherits nothing, and is passed on to files and folders
/// within. Null on failure.
LocalMemory owner_only() {
  alignas(TOKEN_USER) std::array<std::byte, sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE> user{};
  HANDLE token = nullptr;
  DWORD size = 0;
  wchar_t* sid = nullptr;
  void* security = nullptr;
  if (::OpenProcessToken(::GetCurrentProcess(), TOKEN_QUERY, &token)) {
    if (::GetTokenInformation(token, TokenUser, user.data(), user.size(), &size) &&
        ::ConvertSidToStringSidW(reinterpret_cast<TOKEN_USER*>(user.data())->User.Sid, &sid)) {
      const LocalMemory held(sid, ::LocalFree);
      const std::wstring text = L"D:P(A;OICI;FA;;;" + std::wstring(sid) + L')';
      ::ConvertStringSecurityDescriptorToSecurityDescriptorW(text.c_str(), SDDL_REVISION_1,
                                                             &security, nullptr);
    }
    ::CloseHandle(token);
  }
  return {security, ::LocalFree};
}

}  // namespace

std::optional<std::filesystem::path> user_data_folder() {
  if (const auto folder = environment("XDG_DATA_HOME")) return *folder;
  if (const auto folder = environment("LOCALAPPDATA")) return *folder;
  return std::nullopt;
}

void create_private_folder(const std::filesystem::path& folder) {
  std::error_code ignored;  // CreateDirectoryW then fails, with the cause.
  if (std::filesystem::exists(folder, ignored)) return;
  std::filesystem::create_directories((folder / "").parent_path().parent_path(), ignored);
  const LocalMemory acl = owner_only();
  SECURITY_ATTRIBUTES security{sizeof security, acl.get()};
  if (!acl || (!::CreateDirectoryW(folder.c_str(), &security) &&
               ::GetLastError() != ERROR_ALREADY_EXISTS)) {
    const std::string cause = last_error_text();
    fail(ErrorCode::Io, "cannot create {}: {}", folder.string(), cause);
  }
}

}  // namespace godwit
