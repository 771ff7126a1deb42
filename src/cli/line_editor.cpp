#include "cli/line_editor.hpp"

#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include <histedit.h>

#include "base/error.hpp"
#include "base/system.hpp"
#include "cli/console.hpp"

namespace godwit::cli {

struct LineEditor::Parts {
  std::unique_ptr<History, decltype(&history_end)> lines{history_init(), history_end};
  std::unique_ptr<EditLine, decltype(&el_end)> editor{el_init("godwit", stdin, stderr, stderr),
                                                      el_end};
  std::string prompt;
  bool dropped = false;
};

namespace {

constexpr int kRememberedLines = 1000;

/// libedit drops characters that the locale cannot encode, and containers often set no locale.
void choose_locale() {
  if (std::setlocale(LC_CTYPE, "") == nullptr || MB_CUR_MAX == 1)
    std::setlocale(LC_CTYPE, "C.UTF-8");
}

LineEditor::Parts& parts_of(EditLine* editor) {
  void* parts = nullptr;
  el_get(editor, EL_CLIENTDATA, &parts);
  return *static_cast<LineEditor::Parts*>(parts);
}

const char* prompt_of(EditLine* editor) { return parts_of(editor).prompt.c_str(); }

unsigned char drop_line(EditLine* editor, wint_t) {
  parts_of(editor).dropped = true;
  return CC_EOF;
}

unsigned char insert_newline(EditLine* editor, wint_t) {
  el_winsertstr(editor, L"\n");
  return CC_REFRESH;
}

/// Inserts a bracketed paste as text, without interpreting any of it as keys.
unsigned char insert_paste(EditLine* editor, wint_t) {
  constexpr std::wstring_view kEnd = L"\x1b[201~";
  std::wstring text;
  for (wchar_t c = 0, previous = 0; !text.ends_with(kEnd); previous = c) {
    if (el_wgetc(editor, &c) != 1) return CC_EOF;
    if (c != L'\0' && (c != L'\n' || previous != L'\r')) text += c == L'\r' ? L'\n' : c;
  }
  text.resize(text.size() - kEnd.size());
  el_winsertstr(editor, text.c_str());
  return CC_REFRESH;
}

}  // namespace

LineEditor::LineEditor() {
  choose_locale();
  parts_ = std::make_unique<Parts>();
  EditLine* editor = parts_->editor.get();
  if (editor == nullptr || !parts_->lines)
    fail(ErrorCode::Io, "cannot start the line editor. Give the messages through a pipe.");
  HistEvent event{};
  history(parts_->lines.get(), &event, H_SETSIZE, kRememberedLines);
  history(parts_->lines.get(), &event, H_SETUNIQUE, 1);
  el_set(editor, EL_CLIENTDATA, parts_.get());
  el_set(editor, EL_PROMPT, prompt_of);
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_SIGNAL, 1);
  el_set(editor, EL_HIST, history, parts_->lines.get());
  // Treat Ctrl-C as a key. As a signal it could arrive between two reads and be missed.
  el_set(editor, EL_SETTY, "-d", "-intr", nullptr);
  el_wset(editor, EL_ADDFN, L"drop-line", L"Drop the line", drop_line);
  el_wset(editor, EL_ADDFN, L"insert-newline", L"Start a new line", insert_newline);
  el_wset(editor, EL_ADDFN, L"insert-paste", L"Insert pasted text", insert_paste);
  for (const auto& [keys, action] : {std::pair("\\e\\r", "insert-newline"),
                                     {"\\e\\n", "insert-newline"},
                                     {"\\e[200~", "insert-paste"},
                                     {"\\e[3~", "ed-delete-next-char"},
                                     {"\\e[1;5C", "em-next-word"},
                                     {"\\e[1;5D", "ed-prev-word"},
                                     {"^C", "drop-line"},
                                     {"^W", "ed-delete-prev-word"},
                                     {"^R", "em-inc-search-prev"}})
    el_set(editor, EL_BIND, keys, action, nullptr);
  el_source(editor, nullptr);  // The user's ~/.editrc
}

LineEditor::~LineEditor() = default;

bool LineEditor::dropped() const { return parts_->dropped; }

std::optional<std::string> LineEditor::read(const std::string& prompt) {
  parts_->prompt = prompt;
  parts_->dropped = false;
  // Enter raw mode before the prompt shows, or the terminal itself would act on the first keys.
  el_set(parts_->editor.get(), EL_PREP_TERM, 1);
  const bool marks_pastes = takes_escapes(StandardStream::Error);
  if (marks_pastes) remark("\x1b[?2004h");
  int count = 0;
  const char* typed = el_gets(parts_->editor.get(), &count);
  if (marks_pastes) remark("\x1b[?2004l");
  if (typed == nullptr || count <= 0) return std::nullopt;

  std::string line = typed;
  if (line.ends_with('\n')) line.pop_back();
  HistEvent event{};
  if (!line.empty()) history(parts_->lines.get(), &event, H_ENTER, line.c_str());
  return line;
}

}  // namespace godwit::cli
