#include "support/files.hpp"

#include <fstream>
#include <random>

#include "base/error.hpp"
#include "base/file_source.hpp"
#include "base/system.hpp"

namespace godwit::test {
namespace fs = std::filesystem;

fs::path source_path(std::string_view relative) {
  return fs::path(environment("GODWIT_SOURCE_DIR").value_or(GODWIT_SOURCE_DIR)) / relative;
}

fs::path fixture_path(std::string_view relative) {
  const auto root = environment("GODWIT_FIXTURES");
  return (root ? fs::path(*root) : source_path("../shared/fixtures")) / relative;
}

bool have_fixtures() {
  if (fs::is_directory(fixture_path(""))) return true;
  if (environment("CI") == "true") ADD_FAILURE() << "CI needs the fixtures in " << fixture_path("");
  return false;
}

std::string read_file(const fs::path& path) {
  return std::string(file_source(path)->read_all().text());
}

void write_file(const fs::path& path, std::string_view content) {
  if (!(std::ofstream(path, std::ios::binary) << content << std::flush)) {
    fail(ErrorCode::Io, "cannot write {}", path.string());
  }
}

TemporaryFolder::TemporaryFolder() {
  do {
    path_ = fs::temp_directory_path() / fmt::format("godwit-test-{:08x}", std::random_device{}());
  } while (!fs::create_directory(path_));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace godwit::test
