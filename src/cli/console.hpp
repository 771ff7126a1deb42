#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_source.hpp"
#include "base/progress.hpp"
#include "base/system.hpp"

// Results go to standard output; everything else to standard error.

namespace godwit::cli {

/// Writes a result and flushes it. Throws if that fails.
void print(std::string_view text);
/// Prints rows with their columns lined up.
void print_table(const std::vector<std::vector<std::string>>& rows);

/// Writes to standard error as it is.
void remark(std::string_view text);
/// A line on standard error, in place of any progress bar.
void note(const std::string& line);
/// A line on standard error, a terminal, that lasts until the next status or note.
void show_status(const std::string& line);

/// Whether it is a terminal that understands escape sequences.
bool takes_escapes(StandardStream stream);

/// A file, or for "-", standard input.
std::shared_ptr<const ByteSource> open_input(const std::string& path);

/// Shows on a terminal, and is erased on destruction.
class ProgressBar {
 public:
  /// With `announce`, a line takes the bar's place where there is no terminal.
  explicit ProgressBar(std::string label, bool announce = false);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  Progress callback();

 private:
  void update(std::uint64_t done, std::uint64_t total);

  std::string label_;
  bool announce_;
  std::chrono::steady_clock::time_point next_draw_;
};

}  // namespace godwit::cli
