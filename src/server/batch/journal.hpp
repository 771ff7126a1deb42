#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/append_file.hpp"
#include "base/file_lock.hpp"
#include "server/batch/input.hpp"

namespace godwit::server::batch {

/// A batch's output file. Each record is appended when its request ends, so a crash loses only the
/// running requests, and the file alone is enough to resume.
class Journal {
 public:
  /// Reads the results of an earlier run. Throws, leaving the file alone, if it holds anything but
  /// records of this input or another run is writing it. `input` must outlive the journal.
  Journal(std::filesystem::path path, const Input& input);

  /// Throws if the file has results from a setup that is not in `setups`. Otherwise drops earlier
  /// failures, so that they are retried, and any record that a crash cut short.
  void begin(const std::set<std::string>& setups);

  [[nodiscard]] bool has(std::size_t entry) const { return places_[entry].length > 0; }
  void add(std::size_t entry, std::string_view record);
  /// Puts the records in the input's order.
  void finish();

 private:
  struct Place {
    std::uint64_t offset = 0, length = 0;  ///< Without the line's ending.
  };

  void lock();
  void read_earlier();
  /// Makes the file hold the records of `places_`, in that order, and nothing else.
  void tidy();

  std::filesystem::path path_;
  const Input& input_;
  std::optional<FileLock> lock_;
  std::optional<AppendFile> file_;
  std::vector<Place> places_;  ///< By entry.
  std::uint64_t size_ = 0;
  std::set<std::string> earlier_setups_;
};

}  // namespace godwit::server::batch
