#include "hub/hub.hpp"

#include <algorithm>
#include <set>
#include <thread>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/file_lock.hpp"
#include "base/file_source.hpp"
#include "formats/hugging_face.hpp"
#include "hub/cache.hpp"
#include "hub/layout.hpp"
#include "hub/remote.hpp"

namespace godwit {
namespace {
namespace fs = std::filesystem;

constexpr std::chrono::milliseconds kLockPollInterval{100};

[[noreturn]] void fail_in_cache(const fs::filesystem_error& error) {
  fail(ErrorCode::Io,
       "cannot use {} in the model cache: {}. Repair it, or set HF_HUB_CACHE to another folder.",
       error.path1().string(), error.code().message());
}

std::vector<std::string> names_of(const std::vector<CachedFile>& files) {
  std::vector<std::string> names;
  names.reserve(files.size());
  for (const CachedFile& file : files) names.push_back(file.name);
  return names;
}

/// The one of `files` that `model` means, or null.
const CachedFile* choose(const ModelName& model, const std::vector<CachedFile>& files) {
  const auto name = model.choose(names_of(files));
  return name ? &*std::ranges::find(files, *name, &CachedFile::name) : nullptr;
}

/// The cache is shared with other programs, whose models Godwit leaves alone.
std::vector<CachedFile> own_files(const RepositoryCache& cache) {
  std::vector<CachedFile> files = cache.files();
  std::erase_if(files, [&](const CachedFile& file) {
    const std::string name = lower_case(cache.repository() + "/" + file.name);
    const bool is_rwkv = is_checkpoint(file.name) && name.find("rwkv") != std::string::npos;
    return !is_rwkv && !file.downloaded_here;
  });
  return files;
}

std::vector<CachedFile> complete_only(std::vector<CachedFile> files) {
  std::erase_if(files, [](const CachedFile& file) { return !file.complete; });
  return files;
}

std::string display_name(const std::string& repository, const CachedFile& file,
                         const std::vector<CachedFile>& files) {
  const std::vector<CachedFile> complete = complete_only(files);
  for (const ShortName& known : short_names()) {
    if (known.repository != repository) continue;
    const ModelName model(known.name);
    const CachedFile* meant = choose(model, complete);
    if (meant == nullptr) meant = choose(model, files);
    if (meant != nullptr && meant->path == file.path) return std::string(known.name);
  }
  return full_name(repository, file.name);
}

/// The names in their repository of the shards that a file lists, if it is an index.
std::vector<std::string> shards_of(const std::string& name, const fs::path& path) {
  if (!is_shard_index(name)) return {};
  std::vector<std::string> shards = read_shard_names(*file_source(path));
  for (std::string& shard : shards) shard.insert(0, folder_of(name));
  return shards;
}

/// A damaged index counts as having no shards, so that it can still be listed and removed.
std::vector<std::string> known_shards(const CachedFile& file) try {
  return file.complete ? shards_of(file.name, file.path) : std::vector<std::string>();
} catch (const Error&) {
  return {};
}

bool has_all_shards(const CachedFile& file) {
  return std::ranges::all_of(known_shards(file), [&](const std::string& shard) {
    return size_of(file.path.parent_path() / fs::path(shard).filename()).has_value();
  });
}

/// The names of all that belongs to the checkpoints among `files`.
std::set<std::string> parts_of(const std::vector<CachedFile>& files) {
  std::set<std::string> parts;
  for (const CachedFile& file : files) {
    for (const std::string& name : companions_of(file.name)) parts.insert(name);
    for (const std::string& name : known_shards(file)) parts.insert(name);
  }
  return parts;
}

fs::path obtain(const HubConfig& config, const RemoteFile& file, const Progress& progress) {
  const RepositoryCache cache(config.cache, file.repository);
  const fs::path partial = cache.partial_path(file.blob);
  FileLock lock = cache.lock_for(file.blob);
  while (!lock.try_lock()) {
    // Another process is downloading the same file, so report its progress.
    if (progress) progress(size_of(partial).value_or(0), file.bytes);
    std::this_thread::sleep_for(kLockPollInterval);
  }
  if (!cache.holds(file)) {
    cache.begin_download(file);
    download(config, file, partial, progress);
    cache.finish_download(file);
  }
  return cache.publish(file);
}

/// Obtains files into the snapshot of `main`, as if they were one download.
void obtain_beside(const HubConfig& config, const RemoteFile& main,
                   const std::vector<std::string>& names, const Progress& progress) {
  std::vector<RemoteFile> files;
  std::uint64_t total = 0;
  for (const std::string& name : names) {
    const RemoteFile& file = files.emplace_back(describe_file(config, main.repository, name));
    if (file.commit != main.commit) {
      fail(ErrorCode::Network, "{} changed while it was being downloaded. Try again.",
           main.repository);
    }
    total += file.bytes;
  }
  std::uint64_t earlier = 0;
  for (const RemoteFile& file : files) {
    obtain(config, file, [&](std::uint64_t done, std::uint64_t) {
      if (progress) progress(earlier + done, total);
    });
    earlier += file.bytes;
  }
}

}  // namespace

std::string Removal::describe_kept() const {
  if (kept.empty()) return "";
  std::string text = "\nThese stay, since another program downloaded them. To remove each, run:";
  for (const std::string& name : kept) text += "\n  godwit rm " + name;
  return text;
}

Hub::Hub(HubConfig config) : config_(std::move(config)) {}

fs::path Hub::fetch(std::string_view name, const Progress& progress) const {
  const std::optional<fs::path> path = find(name);
  if (!path) return pull(name, progress);
  if (!ModelName(name).is_short() || !is_preview(path->filename().string())) return *path;
  try {
    return pull(name, progress);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Network) throw;
    if (config_.notify) config_.notify(fmt::format("Using a cached preview: {}", error.what()));
    return *path;
  }
}

std::optional<fs::path> Hub::find(std::string_view name) const try {
  const ModelName model(name);
  const auto files = complete_only(RepositoryCache(config_.cache, model.repository()).files());
  const CachedFile* file = choose(model, files);
  if (file == nullptr || !has_all_shards(*file)) return std::nullopt;
  return file->path;
} catch (const fs::filesystem_error& error) {
  fail_in_cache(error);
}

fs::path Hub::pull(std::string_view name, const Progress& progress) const try {
  const ModelName model(name);
  if (config_.offline) {
    fail(ErrorCode::Network,
         "cannot download {} while HF_HUB_OFFLINE is set. Unset it, or name a local file.", name);
  }
  const std::vector<std::string> files = list_repository(config_, model.repository());
  const auto chosen = model.choose(files);
  if (!chosen) model.fail_absent(files);
  const RemoteFile file = describe_file(config_, model.repository(), *chosen);

  // The small files come first, so that a cached checkpoint is never without them.
  std::vector<std::string> companions = companions_of(file.name);
  std::erase_if(companions,
                [&](const std::string& other) { return std::ranges::count(files, other) == 0; });
  obtain_beside(config_, file, companions, {});
  fs::path path = obtain(config_, file, is_shard_index(file.name) ? Progress() : progress);
  obtain_beside(config_, file, shards_of(file.name, path), progress);
  return path;
} catch (const fs::filesystem_error& error) {
  fail_in_cache(error);
}

std::vector<CachedModel> Hub::cached() const try {
  std::vector<CachedModel> models;
  for (const RepositoryCache& cache : RepositoryCache::all(config_.cache)) {
    const std::vector<CachedFile> files = own_files(cache);
    const std::set<std::string> parts = parts_of(files);
    for (const CachedFile& file : files) {
      if (parts.contains(file.name)) continue;
      CachedModel model{display_name(cache.repository(), file, files), file.path, file.bytes,
                        file.complete && has_all_shards(file)};
      if (const std::vector<std::string> shards = known_shards(file); !shards.empty()) {
        for (const CachedFile& other : cache.files())
          model.bytes += std::ranges::count(shards, other.name) > 0 ? other.bytes : 0;
      }
      models.push_back(std::move(model));
    }
  }
  std::ranges::sort(models, {}, &CachedModel::name);
  return models;
} catch (const fs::filesystem_error& error) {
  fail_in_cache(error);
}

Removal Hub::remove(std::string_view name) const try {
  const ModelName model(name);
  const RepositoryCache cache(config_.cache, model.repository());
  const std::vector<CachedFile> own = own_files(cache);
  const std::vector<std::string> files = names_of(own);
  if (!model.choose(files)) {
    fail(ErrorCode::NotFound, "{} is not among the models in {}. `godwit models` lists them.", name,
         config_.cache.string());
  }
  const auto copies =
      model.is_short() ? RepositoryCache::Copies::DownloadedHere : RepositoryCache::Copies::All;
  const std::vector<std::string> meant = model.matches(files);
  std::set<std::string> doomed;
  for (const CachedFile& file : own) {
    const bool may_go = file.downloaded_here || !model.is_short();
    if (may_go && std::ranges::count(meant, file.name) > 0) doomed.insert(file.name);
  }

  // An index names its shards only while it is there.
  const std::set<std::string> parts = parts_of(own);
  Removal removal;
  for (const std::string& file : doomed) removal.bytes_freed += cache.remove(file, copies);
  const std::vector<CachedFile> left = own_files(cache);
  const std::set<std::string> needed = parts_of(left);
  for (const std::string& part : parts) {
    if (needed.contains(part)) continue;
    // A configuration or tokenizer that another program downloaded stays.
    removal.bytes_freed +=
        cache.remove(part, is_shard(part) ? copies : RepositoryCache::Copies::DownloadedHere);
  }

  if (!model.is_short()) return removal;
  for (const std::string& file : model.matches(names_of(left)))
    removal.kept.push_back(full_name(model.repository(), file));
  if (doomed.empty()) {
    fail(ErrorCode::NotFound, "Godwit has downloaded no release of {}, so it removed nothing.{}",
         name, removal.describe_kept());
  }
  return removal;
} catch (const fs::filesystem_error& error) {
  fail_in_cache(error);
}

}  // namespace godwit
