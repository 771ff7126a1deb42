#pragma once

#include <optional>
#include <string>

// What a program, rather than a library, needs of the console and the desktop.

namespace godwit {

/// Makes the standard streams carry bytes unchanged, and the console take UTF-8 and ANSI escapes,
/// until the program ends. Only Windows needs it.
void prepare_console();

/// Whether the console was opened for this program alone, as by a double click on Windows. It then
/// closes when the program ends.
bool has_own_console();

/// Shows a page in the user's browser. False if there is nothing to start one with.
bool open_in_browser(const std::string& url);

struct ConsoleLine {
  std::optional<std::string> text;  ///< None after Ctrl-C, Ctrl-D or Ctrl-Z.
  bool interrupted = false;         ///< By Ctrl-C.
};

/// Reads with the editing and history of the Windows console; only Windows has this. Lines that are
/// pasted together come as one text.
ConsoleLine read_console_line();

}  // namespace godwit
