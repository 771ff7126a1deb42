#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <gtest/gtest.h>

namespace godwit::test {

/// A path in the repository, whose root GODWIT_SOURCE_DIR in the environment can override.
std::filesystem::path source_path(std::string_view relative);

/// A path among the shared fixtures: GODWIT_FIXTURES, or ../shared/fixtures beside the repository.
std::filesystem::path fixture_path(std::string_view relative);

/// Whether the fixtures are there. Their absence under CI=true also fails the running test.
bool have_fixtures();

std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view content);

/// A new empty folder, removed with its content on destruction.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace godwit::test

#define REQUIRE_FIXTURES() \
  if (!::godwit::test::have_fixtures()) GTEST_SKIP() << "the reference fixtures are absent"
