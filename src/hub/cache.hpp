#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/file_lock.hpp"
#include "hub/remote.hpp"

namespace godwit {

struct CachedFile {
  std::string name;  ///< Within its repository.
  std::filesystem::path path;
  std::uint64_t bytes = 0;
  bool complete = true;
  bool downloaded_here = false;  ///< By Godwit, rather than by another user of the cache.
};

/// One repository's folder in the cache, models--OWNER--REPO, laid out as huggingface_hub does:
///
///   blobs/HASH              content, or HASH.incomplete while it arrives
///   snapshots/COMMIT/FILE   a relative link to a blob
///   refs/main               the latest commit seen
///   .godwit/FILE            Godwit's one addition: the hash of each file it began to download,
///                           followed by " unfinished" until all of it has arrived
///
/// Methods let std::filesystem's exceptions through.
class RepositoryCache {
 public:
  RepositoryCache(const std::filesystem::path& cache, std::string repository);

  static std::vector<RepositoryCache> all(const std::filesystem::path& cache);

  [[nodiscard]] const std::string& repository() const { return repository_; }

  /// The latest complete copy of each file, from whichever snapshot, then unfinished downloads.
  [[nodiscard]] std::vector<CachedFile> files() const;

  [[nodiscard]] std::filesystem::path partial_path(const std::string& blob) const;
  /// The lock that huggingface_hub also takes to write this blob; not yet locked.
  [[nodiscard]] FileLock lock_for(const std::string& blob) const;

  // The steps of a download, for the holder of the blob's lock.
  [[nodiscard]] bool holds(const RemoteFile& file) const;
  /// Throws Io if the disk has no room for the rest of the file.
  void begin_download(const RemoteFile& file) const;
  void finish_download(const RemoteFile& file) const;
  /// Links a downloaded file into its snapshot, points refs/main at that, and returns the link's
  /// path.
  [[nodiscard]] std::filesystem::path publish(const RemoteFile& file) const;

  enum class Copies { All, DownloadedHere };
  /// Deletes these copies of a file from every snapshot, with the blobs that only they used and the
  /// file's unfinished download. Returns the bytes freed.
  [[nodiscard]] std::uint64_t remove(const std::string& name, Copies copies) const;

 private:
  [[nodiscard]] std::filesystem::path entry_path(const RemoteFile& file) const;
  [[nodiscard]] std::vector<std::filesystem::path> snapshots_latest_first() const;
  [[nodiscard]] std::optional<std::string> recorded_blob(const std::string& name) const;
  [[nodiscard]] bool downloaded_here(const std::string& name,
                                     const std::filesystem::path& entry) const;
  [[nodiscard]] std::optional<std::string> linked_blob(const std::filesystem::path& entry) const;
  [[nodiscard]] bool is_linked(const std::string& blob) const;
  void prune() const;

  std::string repository_;
  std::filesystem::path folder_;
  std::filesystem::path blobs_;
  std::filesystem::path snapshots_;
  std::filesystem::path records_;
  std::filesystem::path locks_;
};

/// The size of a regular file, through any links.
std::optional<std::uint64_t> size_of(const std::filesystem::path& path);

}  // namespace godwit
