#pragma once

#include <memory>
#include <optional>
#include <string>

namespace godwit::cli {

/// Reads from the terminal on standard input and echoes on standard error. Pasted text puts
/// newlines into a line, and so does Alt-Enter, except on Windows.
class LineEditor {
 public:
  LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;
  ~LineEditor();

  /// A line without its ending. Returns nothing after Ctrl-D or Ctrl-C.
  std::optional<std::string> read(const std::string& prompt);
  /// Whether the last read ended with Ctrl-C.
  [[nodiscard]] bool dropped() const;

  struct Parts;

 private:
  std::unique_ptr<Parts> parts_;
};

}  // namespace godwit::cli
