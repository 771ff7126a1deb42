#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>

#include <fcntl.h>
#include <io.h>

#include "base/desktop.hpp"
#include "base/interrupt.hpp"
#include "base/system.hpp"
#include "base/windows/win32.hpp"

namespace godwit {
namespace {

HANDLE console_handle(StandardStream stream) {
  constexpr std::array kNames{STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE};
  return ::GetStdHandle(kNames.at(static_cast<std::size_t>(stream)));
}

// The console outlives the program, so its code page is put back.
UINT earlier_code_page = 0;

void restore_console() { ::SetConsoleOutputCP(earlier_code_page); }

std::atomic<bool> interrupted = false;

BOOL WINAPI record_interrupt(DWORD event) {
  if (event == CTRL_C_EVENT) interrupted = true;
  return event == CTRL_C_EVENT;
}

/// Whether characters have been typed or pasted that have not been read.
bool has_waiting_text(HANDLE input) {
  std::array<INPUT_RECORD, 64> events{};
  DWORD count = 0;
  ::PeekConsoleInputW(input, events.data(), events.size(), &count);
  return std::any_of(events.begin(), events.begin() + count, [](const INPUT_RECORD& event) {
    return event.EventType == KEY_EVENT && event.Event.KeyEvent.bKeyDown &&
           event.Event.KeyEvent.uChar.UnicodeChar != 0;
  });
}

}  // namespace

void prepare_console() {
  for (std::FILE* stream : {stdin, stdout, stderr}) ::_setmode(::_fileno(stream), _O_BINARY);
  // Unbuffered, a character's bytes could reach the console one by one, and be lost.
  for (std::FILE* stream : {stdout, stderr}) std::setvbuf(stream, nullptr, _IOFBF, 1 << 16);
  for (const StandardStream stream : {StandardStream::Output, StandardStream::Error}) {
    DWORD mode = 0;
    if (::GetConsoleMode(console_handle(stream), &mode))
      ::SetConsoleMode(console_handle(stream), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  }
  earlier_code_page = ::GetConsoleOutputCP();
  ::SetConsoleOutputCP(CP_UTF8);
  std::atexit(restore_console);
  // Later handlers come first, so this one runs only when the program is about to be ended.
  ::SetConsoleCtrlHandler(
      [](DWORD) -> BOOL {
        restore_console();
        return FALSE;
      },
      TRUE);
}

bool has_own_console() {
  DWORD process = 0;
  return is_terminal(StandardStream::Input) && is_terminal(StandardStream::Error) &&
         ::GetConsoleProcessList(&process, 1) == 1;
}

ConsoleLine read_console_line() {
  constexpr wchar_t kCtrlD = 4;
  constexpr wchar_t kCtrlZ = 26;
  HANDLE input = console_handle(StandardStream::Input);
  std::wstring text;
  std::wstring line(1 << 15, L'\0');
  do {
    CONSOLE_READCONSOLE_CONTROL control{.nLength = sizeof control, .dwCtrlWakeupMask = 1 << kCtrlD};
    DWORD count = 0;
    ::SetLastError(ERROR_SUCCESS);
    const bool read = ::ReadConsoleW(input, line.data(), line.size(), &count, &control);
    if (count == 0) return {.interrupted = read || ::GetLastError() == ERROR_OPERATION_ABORTED};
    if (text.empty() && (line[0] == kCtrlD || line[0] == kCtrlZ)) return {};
    text.append(line, 0, count);
  } while (!text.ends_with(L'\n') || has_waiting_text(input));
  text.pop_back();
  std::erase_if(text, [](wchar_t c) { return c == L'\r' || c == kCtrlD; });
  return {narrow(text)};
}

// _isatty() would take NUL for a terminal.
bool is_terminal(StandardStream stream) {
  DWORD mode = 0;
  return ::GetConsoleMode(console_handle(stream), &mode);
}

int terminal_columns() {
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  if (!::GetConsoleScreenBufferInfo(console_handle(StandardStream::Error), &screen)) return 80;
  return screen.srWindow.Right - screen.srWindow.Left + 1;
}

struct InterruptCatcher::Previous {};

InterruptCatcher::InterruptCatcher() {
  interrupted = false;
  ::SetConsoleCtrlHandler(record_interrupt, TRUE);
}

InterruptCatcher::~InterruptCatcher() { ::SetConsoleCtrlHandler(record_interrupt, FALSE); }

bool InterruptCatcher::take() { return interrupted.exchange(false); }

}  // namespace godwit
