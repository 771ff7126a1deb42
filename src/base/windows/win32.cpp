#include "base/windows/win32.hpp"

#include <array>

#include "base/descriptor.hpp"

namespace godwit {

std::wstring widen(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  wide.resize(::MultiByteToWideChar(CP_UTF8, 0, text.data(), static_cast<int>(text.size()),
                                    wide.data(), static_cast<int>(wide.size())));
  return wide;
}

std::string narrow(std::wstring_view text) {
  std::string bytes(3 * text.size(), '\0');
  bytes.resize(::WideCharToMultiByte(CP_UTF8, 0, text.data(), static_cast<int>(text.size()),
                                     bytes.data(), static_cast<int>(bytes.size()), nullptr,
                                     nullptr));
  return bytes;
}

std::string last_error_text() {
  const DWORD code = ::GetLastError();
  std::array<wchar_t, 512> buffer{};
  const DWORD size = ::FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS,
                                      nullptr, code, 0, buffer.data(), buffer.size(), nullptr);
  const std::string text = narrow({buffer.data(), size});
  return size == 0 ? fmt::format("error {}", code)
                   : text.substr(0, text.find_last_not_of(". \r\n") + 1);
}

bool last_error_is_not_found() {
  const DWORD code = ::GetLastError();
  return code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND;
}

}  // namespace godwit
