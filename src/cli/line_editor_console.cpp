// The line editor on Windows, whose console does the editing itself.

#include "base/desktop.hpp"
#include "cli/console.hpp"
#include "cli/line_editor.hpp"

namespace godwit::cli {

struct LineEditor::Parts {
  bool dropped = false;
};

LineEditor::LineEditor() : parts_(std::make_unique<Parts>()) {}

LineEditor::~LineEditor() = default;

bool LineEditor::dropped() const { return parts_->dropped; }

std::optional<std::string> LineEditor::read(const std::string& prompt) {
  remark(prompt);
  ConsoleLine line = read_console_line();
  parts_->dropped = line.interrupted;
  return std::move(line.text);
}

}  // namespace godwit::cli
