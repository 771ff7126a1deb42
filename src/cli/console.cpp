#include "cli/console.hpp"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "base/error.hpp"
#include "base/file_source.hpp"
#include "base/system.hpp"

namespace godwit::cli {
namespace {

std::atomic<bool> bar_shown = false;  // Notices may come from several threads.

void erase_bar() {
  if (bar_shown.exchange(false)) remark("\r\x1b[K");
}

}  // namespace

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail(ErrorCode::Io, "cannot write to standard output: {}",
         std::generic_category().message(errno));
  }
}

void print_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) line += fmt::format("{:{}}  ", row[i], widths[i]);
    line.erase(line.find_last_not_of(' ') + 1);
    print(line + '\n');
  }
}

void remark(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stderr);
  std::fflush(stderr);
}

void note(const std::string& line) {
  erase_bar();
  remark(line + '\n');
}

void show_status(const std::string& line) {
  remark("\r" + line.substr(0, terminal_columns() - 1) + "\x1b[K");
  bar_shown = true;
}

bool takes_escapes(StandardStream stream) {
  return is_terminal(stream) && environment("TERM") != "dumb";
}

std::shared_ptr<const ByteSource> open_input(const std::string& path) {
  return path == "-" ? memory_source("standard input", read_standard_input()) : file_source(path);
}

ProgressBar::ProgressBar(std::string label, bool announce)
    : label_(std::move(label)), announce_(announce) {}

ProgressBar::~ProgressBar() { erase_bar(); }

Progress ProgressBar::callback() {
  return [this](std::uint64_t done, std::uint64_t total) { update(done, total); };
}

void ProgressBar::update(std::uint64_t done, std::uint64_t total) {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_draw_) return;
  next_draw_ = now + std::chrono::milliseconds(80);
  if (!takes_escapes(StandardStream::Error)) {
    if (std::exchange(announce_, false))
      note(fmt::format("{} {} ...", label_, format_bytes(total)));
    return;
  }

  constexpr int kWidth = 30;
  const double share =
      total == 0 ? 0 : std::min(1.0, static_cast<double>(done) / static_cast<double>(total));
  const std::string line =
      fmt::format("{} [{:{}}] {:3.0f}%  {} of {}", label_,
                  std::string(static_cast<std::size_t>(share * kWidth), '='), kWidth, share * 100,
                  format_bytes(done), format_bytes(total));
  show_status(line);
}

}  // namespace godwit::cli
