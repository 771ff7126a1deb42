#include "support/files.hpp"

#include "base/atomic_file.hpp"
#include "base/file_source.hpp"
#include "base/progress.hpp"
#include "support/errors.hpp"

namespace godwit {
namespace {
namespace fs = std::filesystem;
using test::fails_with;

std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

TEST(FileSource, BytesOutliveTheSource) {
  const test::TemporaryFolder folder;
  test::write_file(folder / "a", "godwit");
  const Bytes bytes = file_source(folder / "a")->read(3, 3);
  EXPECT_EQ(bytes.text(), "wit");
}

TEST(FileSource, NamesWhatIsWrong) {
  const test::TemporaryFolder folder;
  test::write_file(folder / "a", "godwit");
  const auto file = file_source(folder / "a");
  EXPECT_TRUE(fails_with([&] { return file->read(4, 3); }, ErrorCode::BadFormat, {"truncated"}));
  EXPECT_TRUE(
      fails_with([&] { return file->read(2, ~0ULL); }, ErrorCode::BadFormat, {"truncated"}));
  EXPECT_TRUE(
      fails_with([&] { return file_source(folder / "b"); }, ErrorCode::NotFound, {"/b does not"}));
  EXPECT_TRUE(fails_with([&] { return file_source(folder.path()); }, ErrorCode::InvalidArgument,
                         {"folder"}));
}

TEST(FileSource, FailsOnceItsFileIsChangedInPlace) {
  const test::TemporaryFolder folder;
  for (const std::string_view content : {"", "curlew", "whimbrels"}) {
    test::write_file(folder / "a", "godwit");
    fs::last_write_time(folder / "a", fs::last_write_time(folder / "a") - std::chrono::hours(1));
    const auto file = file_source(folder / "a");
    const Bytes before = file->read_all();
    test::write_file(folder / "a", content);
    EXPECT_TRUE(fails_with([&] { return file->read(0, 3); }, ErrorCode::Io, {"was changed"}));
    EXPECT_EQ(before.text(), "godwit");
  }
}

TEST(FileSource, GoesOnReadingAFileThatWasReplaced) {
  const test::TemporaryFolder folder;
  test::write_file(folder / "a", "godwit");
  test::write_file(folder / "b", "curlew");
  const auto file = file_source(folder / "a");
  fs::rename(folder / "b", folder / "a");
  EXPECT_EQ(file->read_all().text(), "godwit");
}

TEST(AtomicFile, KeepsTheOldContentUntilCommitted) {
  const test::TemporaryFolder folder;
  test::write_file(folder / "a", "old");
  AtomicFile(folder / "a").write(bytes_of("abandoned"));
  AtomicFile file(folder / "a");
  file.write(bytes_of("new"));
  EXPECT_EQ(test::read_file(folder / "a"), "old");
  file.commit();
  EXPECT_EQ(test::read_file(folder / "a"), "new");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(AtomicFile, WritesThroughALink) {
  const test::TemporaryFolder folder;
  test::write_file(folder / "a", "old");
  fs::create_symlink(folder / "a", folder / "link");
  AtomicFile file(folder / "link");
  file.write(bytes_of("new"));
  file.commit();
  EXPECT_EQ(test::read_file(folder / "a"), "new");
}

TEST(FormatBytes, UsesDecimalUnits) {
  EXPECT_EQ(format_bytes(999), "999 B");
  EXPECT_EQ(format_bytes(999'999), "1.0 MB");
  EXPECT_EQ(format_bytes(382'100'000), "382 MB");
  EXPECT_EQ(format_bytes(14'400'000'000), "14.4 GB");
}

}  // namespace
}  // namespace godwit
