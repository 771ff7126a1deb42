#pragma once

#include <optional>
#include <string>

#include "base/interrupt.hpp"
#include "cli/line_editor.hpp"

namespace godwit::cli {

/// Reads the user's messages from a terminal or a pipe. A line that ends in a backslash continues
/// on the next, and a line that starts with """ continues until a line ends with """.
class ChatInput {
 public:
  struct Entry {
    std::string text;
    bool literal = false;  ///< It was quoted or has several lines, so it is never a command.
  };

  ChatInput();

  [[nodiscard]] bool interactive() const { return editor_.has_value(); }
  /// The next entry that is not blank, or nothing at the end of the input.
  std::optional<Entry> read();
  /// Whether Ctrl-C was pressed since the last call. With a pipe, it ends the program instead.
  bool interrupted();

 private:
  std::optional<std::string> read_line(const char* prompt);
  std::optional<Entry> read_entry();

  std::optional<InterruptCatcher> catcher_;
  std::optional<LineEditor> editor_;
  bool at_start_ = true;
};

}  // namespace godwit::cli
