#include "hub/hub.hpp"

#include <algorithm>
#include <thread>

#include "base/error.hpp"
#include "base/file_lock.hpp"
#include "hub/ascii.hpp"
#include "hub/cache.hpp"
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

/// The cache is shared with other programs, whose models are none of Godwit's business.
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

}  // namespace

Hub::Hub(HubConfig config) : config_(std::move(config)) {}

fs::path Hub::fetch(std::string_view name, const Progress& progress) const try {
  const ModelName model(name);
  const auto files = complete_only(RepositoryCache(config_.cache, model.repository()).files());
  const CachedFile* file = choose(model, files);
  return file != nullptr ? file->path : pull(name, progress);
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

  const RepositoryCache cache(config_.cache, model.repository());
  const fs::path partial = cache.partial_path(file.blob);
  FileLock lock = cache.lock_for(file.blob);
  while (!lock.try_lock()) {
    // Someone else is downloading the same file, so their progress is ours.
    if (progress) progress(size_of(partial).value_or(0), file.bytes);
    std::this_thread::sleep_for(kLockPollInterval);
  }
  if (!cache.holds(file)) {
    cache.begin_download(file);
    download(config_, file, partial, progress);
    cache.finish_download(file);
  }
  return cache.publish(file);
} catch (const fs::filesystem_error& error) {
  fail_in_cache(error);
}

std::vector<CachedModel> Hub::cached() const try {
  std::vector<CachedModel> models;
  for (const RepositoryCache& cache : RepositoryCache::all(config_.cache)) {
    const std::vector<CachedFile> files = own_files(cache);
    for (const CachedFile& file : files) {
      models.push_back(
          {display_name(cache.repository(), file, files), file.path, file.bytes, file.complete});
    }
  }
  std::ranges::sort(models, {}, &CachedModel::name);
  return models;
} catch (const fs::filesystem_error& error) {
  fail_in_cache(error);
}

std::uint64_t Hub::remove(std::string_view name) const try {
  const ModelName model(name);
  const RepositoryCache cache(config_.cache, model.repository());
  const std::vector<std::string> files = names_of(own_files(cache));
  if (!model.choose(files)) {
    fail(ErrorCode::NotFound, "{} is not among the models in {}. `godwit models` lists them.", name,
         config_.cache.string());
  }
  std::uint64_t freed = 0;
  for (const std::string& file : model.matches(files)) freed += cache.remove(file);
  return freed;
} catch (const fs::filesystem_error& error) {
  fail_in_cache(error);
}

}  // namespace godwit
