#include "hub/cache.hpp"

#include <algorithm>
#include <fstream>
#include <random>
#include <set>

#include "base/atomic_file.hpp"
#include "base/error.hpp"
#include "base/platform.hpp"
#include "hub/names.hpp"

namespace godwit {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kFolderPrefix = "models--";
constexpr std::string_view kUnfinished = " unfinished";

/// Nothing if the folder is missing or unreadable, as other users' folders may be.
std::vector<fs::path> children(const fs::path& folder) {
  std::error_code ignored;
  return {fs::directory_iterator(folder, ignored), fs::directory_iterator()};
}

bool is_real_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(fs::symlink_status(path, ignored));
}

/// The relative names of all files and links below a folder. Links are not followed.
std::vector<std::string> names_below(const fs::path& folder) {
  std::vector<std::string> names;
  for (const fs::path& child : children(folder)) {
    const std::string name = child.filename().string();
    if (!is_real_folder(child)) {
      names.push_back(name);
      continue;
    }
    for (const std::string& inner : names_below(child)) {
      names.push_back(fmt::format("{}/{}", name, inner));
    }
  }
  return names;
}

void remove_empty_folders(const fs::path& folder) {
  if (!is_real_folder(folder)) return;
  for (const fs::path& child : children(folder)) remove_empty_folders(child);
  std::error_code not_empty;
  fs::remove(folder, not_empty);
}

bool is_hard_link(const fs::path& path) {
  std::error_code error;
  return !fs::is_symlink(path, error) && fs::hard_link_count(path, error) > 1 && !error;
}

/// The bytes that removing so many names of a file would free. A symbolic link frees none.
std::uint64_t bytes_freed_by(const fs::path& path, std::uintmax_t names = 1) {
  std::error_code ignored;
  const bool stays = fs::is_symlink(path) || fs::hard_link_count(path, ignored) > names;
  return stays ? 0 : size_of(path).value_or(0);
}

/// On Windows, the name of a removed file stays while anyone has the file open. So the file first
/// moves to `aside`, where that does no harm.
void remove_file(const fs::path& path, const fs::path& aside) {
  const fs::path moved = aside / fmt::format("{:08x}.removed", std::random_device{}());
  std::error_code error;
  fs::rename(path, moved, error);
  fs::remove(error ? path : moved);
}

std::string read_line(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

std::optional<std::string> read_hash(const fs::path& file) {
  std::string text;
  std::ifstream(file) >> text;
  return is_hash(text) ? std::optional(text) : std::nullopt;
}

void write_line(const fs::path& file, const std::string& line) {
  if (read_line(file) == line) return;
  fs::create_directories(file.parent_path());
  AtomicFile output(file);
  output.write(std::as_bytes(std::span(line)));
  output.commit();
}

}  // namespace

std::optional<std::uint64_t> size_of(const fs::path& path) {
  std::error_code error;
  const std::uint64_t bytes = fs::file_size(path, error);
  return error ? std::nullopt : std::optional(bytes);
}

RepositoryCache::RepositoryCache(const fs::path& cache, std::string repository)
    : repository_(std::move(repository)) {
  const std::size_t slash = repository_.find('/');
  const std::string name = fmt::format("{}{}--{}", kFolderPrefix, repository_.substr(0, slash),
                                       repository_.substr(slash + 1));
  folder_ = cache / name;
  blobs_ = folder_ / "blobs";
  snapshots_ = folder_ / "snapshots";
  records_ = folder_ / ".godwit";
  locks_ = cache / ".locks" / name;
}

std::vector<RepositoryCache> RepositoryCache::all(const fs::path& cache) {
  std::vector<RepositoryCache> caches;
  for (const fs::path& folder : children(cache)) {
    std::string name = folder.filename().string();
    if (!name.starts_with(kFolderPrefix)) continue;
    name.erase(0, kFolderPrefix.size());
    const std::size_t dashes = name.find("--");
    if (dashes == std::string::npos) continue;
    name = fmt::format("{}/{}", name.substr(0, dashes), name.substr(dashes + 2));
    if (is_repository_name(name)) caches.emplace_back(cache, name);
  }
  return caches;
}

std::vector<CachedFile> RepositoryCache::files() const {
  std::vector<CachedFile> files;
  std::set<std::string> seen;
  for (const fs::path& snapshot : snapshots_latest_first()) {
    for (const std::string& name : names_below(snapshot)) {
      const auto bytes = size_of(snapshot / name);
      if (!bytes || !is_file_name(name) || !seen.insert(name).second) continue;
      files.push_back(
          {name, snapshot / name, *bytes, true, downloaded_here(name, snapshot / name)});
    }
  }
  for (const std::string& name : names_below(records_)) {
    const auto blob = recorded_blob(name);
    if (!blob) continue;
    if (const auto bytes = size_of(partial_path(*blob)); bytes > 0) {
      files.push_back({name, partial_path(*blob), *bytes, false, true});
    }
  }
  return files;
}

fs::path RepositoryCache::partial_path(const std::string& blob) const {
  return blobs_ / (blob + ".incomplete");
}

FileLock RepositoryCache::lock_for(const std::string& blob) const {
  fs::create_directories(locks_);
  return FileLock(locks_ / (blob + ".lock"));
}

bool RepositoryCache::holds(const RemoteFile& file) const {
  return size_of(blobs_ / file.blob) == file.bytes || size_of(entry_path(file)) == file.bytes;
}

void RepositoryCache::begin_download(const RemoteFile& file) const {
  // The partial download of an earlier version of this file will never be needed again.
  if (const auto earlier = recorded_blob(file.name); earlier && *earlier != file.blob) {
    FileLock lock = lock_for(*earlier);
    if (lock.try_lock()) fs::remove(partial_path(*earlier));
  }
  const std::uint64_t missing =
      file.bytes - std::min(file.bytes, size_of(partial_path(file.blob)).value_or(0));
  std::error_code unknown;
  const fs::space_info space = fs::space(fs::exists(blobs_) ? blobs_ : locks_, unknown);
  // Some network file systems report a capacity of zero.
  if (!unknown && space.capacity > 0 && space.available < missing) {
    fail(ErrorCode::Io,
         "{} needs {} of disk space, but {} has {} free. Make room, or set HF_HUB_CACHE to a "
         "folder on another disk.",
         file.name, format_bytes(missing), folder_.parent_path().string(),
         format_bytes(space.available));
  }
  fs::create_directories(blobs_);
  // huggingface_hub takes a repository without this folder for a damaged one.
  fs::create_directories(snapshots_);
  write_line(records_ / file.name, file.blob + std::string(kUnfinished));
}

void RepositoryCache::finish_download(const RemoteFile& file) const {
  write_line(records_ / file.name, file.blob);
  fs::rename(partial_path(file.blob), blobs_ / file.blob);
}

fs::path RepositoryCache::publish(const RemoteFile& file) const {
  fs::path entry = entry_path(file);
  if (size_of(entry) != file.bytes) {
    const fs::path blob = blobs_ / file.blob;
    fs::create_directories(entry.parent_path());
    fs::remove(entry);
    std::error_code error = create_link(blob.lexically_relative(entry.parent_path()), entry);
    if (error == std::errc::operation_not_permitted || error == std::errc::not_supported) {
      fs::create_hard_link(blob, entry, error);
      if (error) fs::rename(blob, entry);  // With no links at all, nothing else uses the blob.
    } else if (error) {
      throw fs::filesystem_error("link", entry, error);
    }
  }
  write_line(folder_ / "refs" / "main", file.commit);
  return entry;
}

std::uint64_t RepositoryCache::remove(const std::string& name, Copies copies) const {
  std::uint64_t freed = 0;
  if (const auto blob = recorded_blob(name)) {
    FileLock lock = lock_for(*blob);
    if (!lock.try_lock()) {
      fail(ErrorCode::Io, "{} is being downloaded by another process. Stop that one first.", name);
    }
    freed += bytes_freed_by(partial_path(*blob));
    remove_file(partial_path(*blob), locks_);
  }
  std::vector<fs::path> entries;
  for (const fs::path& snapshot : snapshots_latest_first()) {
    // The name may pass through a link in this snapshot, and must not be followed out of it.
    if (std::ranges::count(names_below(snapshot), name) == 0) continue;
    if (copies == Copies::All || downloaded_here(name, snapshot / name))
      entries.push_back(snapshot / name);
  }
  for (const fs::path& entry : entries) {
    const auto blob = linked_blob(entry);
    const std::uint64_t blob_bytes =
        blob ? bytes_freed_by(blobs_ / *blob, is_hard_link(entry) ? 2 : 1) : 0;
    freed += bytes_freed_by(entry);
    remove_file(entry, locks_);
    if (!blob) continue;
    // Whoever holds the lock is about to link to the blob.
    FileLock lock = lock_for(*blob);
    if (!lock.try_lock() || is_linked(*blob)) continue;
    freed += blob_bytes;
    remove_file(blobs_ / *blob, locks_);
  }
  if (recorded_blob(name)) fs::remove(records_ / name);
  prune();
  return freed;
}

fs::path RepositoryCache::entry_path(const RemoteFile& file) const {
  return snapshots_ / file.commit / file.name;
}

std::vector<fs::path> RepositoryCache::snapshots_latest_first() const {
  const auto main = read_hash(folder_ / "refs" / "main");
  std::set<std::tuple<bool, fs::file_time_type, fs::path>, std::greater<>> ranked;
  for (const fs::path& snapshot : children(snapshots_)) {
    std::error_code ignored;
    if (!is_real_folder(snapshot)) continue;
    ranked.emplace(snapshot.filename().string() == main, fs::last_write_time(snapshot, ignored),
                   snapshot);
  }
  std::vector<fs::path> snapshots;
  snapshots.reserve(ranked.size());
  for (const auto& [is_main, time, snapshot] : ranked) snapshots.push_back(snapshot);
  return snapshots;
}

std::optional<std::string> RepositoryCache::recorded_blob(const std::string& name) const {
  return read_hash(records_ / name);
}

/// Another program may have finished the download, or fetched other content under the same name.
bool RepositoryCache::downloaded_here(const std::string& name, const fs::path& entry) const {
  const std::string record = read_line(records_ / name);
  if (!is_hash(record)) return false;
  // On a file system with no links at all, the blob itself has become the entry.
  return linked_blob(entry) == record || (!fs::is_symlink(entry) && !size_of(blobs_ / record));
}

/// Empty unless the entry is a link into this repository's blobs.
std::optional<std::string> RepositoryCache::linked_blob(const fs::path& entry) const {
  std::error_code error;
  if (is_hard_link(entry)) {
    for (const fs::path& blob : children(blobs_)) {
      if (fs::equivalent(blob, entry, error)) return blob.filename().string();
    }
  }
  const fs::path target = entry.parent_path() / fs::read_symlink(entry, error);
  if (error || !fs::equivalent(target.parent_path(), blobs_, error)) return std::nullopt;
  return target.filename().string();
}

bool RepositoryCache::is_linked(const std::string& blob) const {
  return std::ranges::any_of(names_below(snapshots_), [&](const std::string& name) {
    return linked_blob(snapshots_ / name) == blob;
  });
}

/// Drops empty snapshots and the references to them, or the whole folder if it has no content.
void RepositoryCache::prune() const {
  remove_empty_folders(records_);
  for (const fs::path& snapshot : children(snapshots_)) remove_empty_folders(snapshot);
  const fs::path references = folder_ / "refs";
  for (const std::string& name : names_below(references)) {
    const auto commit = read_hash(references / name);
    if (commit && !fs::exists(snapshots_ / *commit)) fs::remove(references / name);
  }
  if (children(snapshots_).empty() && children(blobs_).empty() && !fs::exists(records_)) {
    fs::remove_all(folder_);
  }
}

}  // namespace godwit
