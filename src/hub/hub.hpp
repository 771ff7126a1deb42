#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/progress.hpp"
#include "hub/config.hpp"
#include "hub/names.hpp"

namespace godwit {

struct CachedModel {
  /// The short name if that leads to this file, else hf:OWNER/REPO/FILE.
  std::string name;
  std::filesystem::path path;
  std::uint64_t bytes = 0;  ///< On disk now, with its shards.
  bool complete = true;     ///< False for a download that pull() can resume.
};

struct Removal {
  std::uint64_t bytes_freed = 0;
  /// What a short name also means but other programs downloaded, each as hf:OWNER/REPO/FILE.
  std::vector<std::string> kept;

  /// Lines that tell the user of those, if there are any.
  [[nodiscard]] std::string describe_kept() const;
};

/// Turns model names into local files. Any number of threads and processes may share one cache.
///
/// Errors are InvalidArgument for a malformed or ambiguous name, NotFound for a model that does not
/// exist, Io for trouble with the cache, and Network for whatever else prevents a download.
class Hub {
 public:
  explicit Hub(HubConfig config);

  /// The cached file, with no use of the network; if there is none, as pull(). A short name
  /// takes a cached preview only if the hub has no release or cannot be asked.
  [[nodiscard]] std::filesystem::path fetch(std::string_view name,
                                            const Progress& progress = {}) const;

  /// The cached file, if all of the model is there.
  [[nodiscard]] std::optional<std::filesystem::path> find(std::string_view name) const;

  /// Asks the hub which file the name means today, and downloads it unless it is cached. With a
  /// checkpoint come the files that belong to it (see layout.hpp), and with an index its shards.
  /// `progress` is called only if there is something to download.
  std::filesystem::path pull(std::string_view name, const Progress& progress = {}) const;

  /// The cache's RWKV checkpoints and whatever else Godwit downloaded, sorted by name. Shards,
  /// configurations, tokenizers and templates count as parts of their model.
  [[nodiscard]] std::vector<CachedModel> cached() const;

  /// Deletes a model that cached() lists. A short name takes all of its releases that Godwit
  /// downloaded, and throws NotFound if there are none. Content that another cached file shares is
  /// kept.
  Removal remove(std::string_view name) const;

 private:
  HubConfig config_;
};

}  // namespace godwit
