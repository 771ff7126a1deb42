#include "support/files.hpp"

#include "base/append_file.hpp"
#include "base/atomic_file.hpp"
#include "base/file_lock.hpp"
#include "base/file_source.hpp"
#include "base/progress.hpp"
#include "base/user_folders.hpp"
#include "support/errors.hpp"
#include "support/links.hpp"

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
      fails_with([&] { return file_source(folder / "b"); }, ErrorCode::NotFound, {"b does not"}));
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
  const auto file = file_source(folder / "a");
  AtomicFile replacement(folder / "a");
  replacement.write(bytes_of("curlew"));
  replacement.commit();
  EXPECT_EQ(file->read_all().text(), "godwit");
  EXPECT_EQ(test::read_file(folder / "a"), "curlew");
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
  REQUIRE_LINKS();
  const test::TemporaryFolder folder;
  test::write_file(folder / "a", "old");
  fs::create_symlink(folder / "a", folder / "link");
  AtomicFile file(folder / "link");
  file.write(bytes_of("new"));
  file.commit();
  EXPECT_EQ(test::read_file(folder / "a"), "new");
}

TEST(AtomicFile, RewritesAndThenGoesOnAtTheEnd) {
  const test::TemporaryFolder folder;
  AtomicFile file(folder / "模型");
  file.write(bytes_of("??\r\n"));
  file.rewrite(0, bytes_of("ab"));
  file.write(bytes_of("\n\x1a."));
  file.commit();
  EXPECT_EQ(test::read_file(folder / "模型"), "ab\r\n\n\x1a.");
  EXPECT_EQ(fs::directory_iterator(folder.path())->path().filename().string(), "模型");
}

TEST(FileLock, ExcludesAnotherLockButNotReadersOrWriters) {
  const test::TemporaryFolder folder;
  FileLock second(folder / "a");
  {
    FileLock first(folder / "a");
    ASSERT_TRUE(first.try_lock());
    EXPECT_FALSE(second.try_lock());
    AppendFile file(folder / "a");
    file.append("lost");
    file.clear();
    file.append("god");
    AppendFile(folder / "a").append("wi");
    file.append("t");
    EXPECT_EQ(test::read_file(folder / "a"), "godwit");
  }
  EXPECT_TRUE(second.try_lock());
}

TEST(PrivateFolder, IsMadeWithItsParentsAndMayExist) {
  const test::TemporaryFolder folder;
  create_private_folder(folder / "a/b");
  test::write_file(folder / "a/b/c", "kept");
  create_private_folder(folder / "a/b");
  EXPECT_EQ(test::read_file(folder / "a/b/c"), "kept");
  EXPECT_TRUE(fails_with([&] { create_private_folder(folder / "a/b/c/d"); }, ErrorCode::Io,
                         {"cannot create"}));
}

TEST(FormatBytes, UsesDecimalUnits) {
  EXPECT_EQ(format_bytes(999), "999 B");
  EXPECT_EQ(format_bytes(999'999), "1.0 MB");
  EXPECT_EQ(format_bytes(382'100'000), "382 MB");
  EXPECT_EQ(format_bytes(14'400'000'000), "14.4 GB");
}

}  // namespace
}  // namespace godwit
