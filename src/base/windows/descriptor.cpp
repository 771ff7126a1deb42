#include "base/descriptor.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/windows/win32.hpp"

namespace godwit {
namespace {

constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
constexpr std::size_t kMostAtOnce = 1 << 24;

HANDLE handle_of(std::intptr_t handle) { return reinterpret_cast<HANDLE>(handle); }

std::uint64_t joined(DWORD high, DWORD low) { return std::uint64_t{high} << 32 | low; }

OVERLAPPED position_at(std::uint64_t offset) {
  OVERLAPPED position{};
  position.Offset = static_cast<DWORD>(offset);
  position.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return position;
}

bool write_all(HANDLE file, std::span<const std::byte> bytes, bool at_end) {
  while (!bytes.empty()) {
    OVERLAPPED end = position_at(~0ULL);
    DWORD count = 0;
    if (!::WriteFile(file, bytes.data(), std::min(bytes.size(), kMostAtOnce), &count,
                     at_end ? &end : nullptr))
      return false;
    bytes = bytes.subspan(count);
  }
  return true;
}

bool delete_on_close(HANDLE file, bool deletes) {
  FILE_DISPOSITION_INFO info{deletes};
  return ::SetFileInformationByHandle(file, FileDispositionInfo, &info, sizeof info);
}

/// Replaces even a file that is open, as POSIX does. Only NTFS can.
bool rename_as_posix(HANDLE file, const std::filesystem::path& destination) {
  constexpr auto kRenameInfoEx = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
  constexpr DWORD kReplaceWithPosixSemantics = 3;
  const std::wstring name = std::filesystem::absolute(destination).native();
  const std::size_t name_bytes = name.size() * sizeof(wchar_t);
  std::vector<std::byte> buffer(sizeof(FILE_RENAME_INFO) + name_bytes);
  auto* info = reinterpret_cast<FILE_RENAME_INFO*>(buffer.data());
  std::memcpy(info, &kReplaceWithPosixSemantics, sizeof(DWORD));  // Older headers lack `Flags`.
  info->FileNameLength = name_bytes;
  std::memcpy(buffer.data() + offsetof(FILE_RENAME_INFO, FileName), name.data(), name_bytes);
  return ::SetFileInformationByHandle(file, kRenameInfoEx, info, buffer.size());
}

}  // namespace

Descriptor Descriptor::open(const std::filesystem::path& path, Mode mode) {
  const bool creates = mode == Mode::Append || mode == Mode::Lock;
  // The last flag lets a folder be opened, so that the caller can say that it is one.
  return Descriptor(reinterpret_cast<std::intptr_t>(
      ::CreateFileW(path.c_str(), mode == Mode::Read ? GENERIC_READ : GENERIC_WRITE, kShareAll,
                    nullptr, creates ? OPEN_ALWAYS : OPEN_EXISTING,
                    mode == Mode::Read ? FILE_FLAG_BACKUP_SEMANTICS : 0, nullptr)));
}

Descriptor Descriptor::standard_input() {
  HANDLE copy = INVALID_HANDLE_VALUE;
  ::DuplicateHandle(::GetCurrentProcess(), ::GetStdHandle(STD_INPUT_HANDLE), ::GetCurrentProcess(),
                    &copy, 0, FALSE, DUPLICATE_SAME_ACCESS);
  return Descriptor(reinterpret_cast<std::intptr_t>(copy));
}

Descriptor Descriptor::create_temporary(const std::filesystem::path& name,
                                        const std::filesystem::path& destination) {
  DWORD size = 0;
  ::GetFileSecurityW(destination.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &size);
  std::vector<std::byte> permissions(size);
  SECURITY_ATTRIBUTES security{sizeof security};
  if (size > 0 && ::GetFileSecurityW(destination.c_str(), DACL_SECURITY_INFORMATION,
                                     permissions.data(), size, &size))
    security.lpSecurityDescriptor = permissions.data();
  HANDLE file = ::CreateFileW(name.c_str(), GENERIC_WRITE | DELETE, kShareAll, &security,
                              CREATE_NEW, FILE_ATTRIBUTE_NORMAL, nullptr);
  return Descriptor(reinterpret_cast<std::intptr_t>(file),
                    file != INVALID_HANDLE_VALUE && delete_on_close(file, true));
}

Descriptor::~Descriptor() {
  if (valid()) ::CloseHandle(handle_of(handle_));
}

std::optional<Descriptor::Status> Descriptor::status() const {
  if (::GetFileType(handle_of(handle_)) != FILE_TYPE_DISK) return Status{};
  BY_HANDLE_FILE_INFORMATION found{};
  if (!::GetFileInformationByHandle(handle_of(handle_), &found)) return std::nullopt;
  const bool folder = (found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  // Some network file systems count no links at all, so that would not show a deleted file.
  FILE_STANDARD_INFO standard{};
  ::GetFileInformationByHandleEx(handle_of(handle_), FileStandardInfo, &standard, sizeof standard);
  return Status{.folder = folder,
                .regular = !folder,
                .deleted = standard.DeletePending != 0,
                .size = joined(found.nFileSizeHigh, found.nFileSizeLow),
                .modified = joined(found.ftLastWriteTime.dwHighDateTime,
                                   found.ftLastWriteTime.dwLowDateTime)};
}

std::int64_t Descriptor::read(std::span<std::byte> out, std::optional<std::uint64_t> offset) const {
  OVERLAPPED position = position_at(offset.value_or(0));
  DWORD count = 0;
  if (::ReadFile(handle_of(handle_), out.data(), std::min(out.size(), kMostAtOnce), &count,
                 offset ? &position : nullptr))
    return count;
  const DWORD error = ::GetLastError();
  return error == ERROR_HANDLE_EOF || error == ERROR_BROKEN_PIPE ? 0 : -1;
}

bool Descriptor::write(std::span<const std::byte> bytes) const {
  return write_all(handle_of(handle_), bytes, false);
}

bool Descriptor::append(std::span<const std::byte> bytes) const {
  return write_all(handle_of(handle_), bytes, ::GetFileType(handle_of(handle_)) == FILE_TYPE_DISK);
}

bool Descriptor::seek(std::optional<std::uint64_t> offset) const {
  const LARGE_INTEGER distance{.QuadPart = static_cast<LONGLONG>(offset.value_or(0))};
  return ::GetFileType(handle_of(handle_)) == FILE_TYPE_DISK &&
         ::SetFilePointerEx(handle_of(handle_), distance, nullptr, offset ? FILE_BEGIN : FILE_END);
}

bool Descriptor::clear() const { return seek(0) && ::SetEndOfFile(handle_of(handle_)); }

bool Descriptor::sync() const { return ::FlushFileBuffers(handle_of(handle_)); }

bool Descriptor::try_lock(const std::filesystem::path& path) const {
  // A locked byte cannot be read or written, so it lies past any content. A mere lock file has
  // none, and Python's filelock locks its first byte.
  OVERLAPPED position = position_at(path.extension() == ".lock" ? 0 : 1ULL << 62);
  return ::LockFileEx(handle_of(handle_), LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1,
                      0, &position) ||
         ::GetLastError() != ERROR_LOCK_VIOLATION;
}

bool Descriptor::replace(const std::filesystem::path& name,
                         const std::filesystem::path& destination) {
  if (transient_ && !delete_on_close(handle_of(handle_), false)) return false;
  if (rename_as_posix(handle_of(handle_), destination)) return sync();
  ::CloseHandle(handle_of(std::exchange(handle_, -1)));
  if (::MoveFileExW(name.c_str(), destination.c_str(),
                    MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH))
    return true;
  // A destination that is open can still be moved aside first.
  std::filesystem::path aside = name;
  aside += ".old";
  if (!std::filesystem::is_regular_file(destination) ||
      !::MoveFileExW(destination.c_str(), aside.c_str(), 0))
    return false;
  if (!::MoveFileExW(name.c_str(), destination.c_str(), MOVEFILE_WRITE_THROUGH)) {
    const DWORD error = ::GetLastError();
    ::MoveFileExW(aside.c_str(), destination.c_str(), 0);
    ::SetLastError(error);
    return false;
  }
  ::DeleteFileW(aside.c_str());
  return true;
}

}  // namespace godwit
