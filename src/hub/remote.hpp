#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/progress.hpp"
#include "hub/config.hpp"

// All that uses the network. A build without downloads takes these from no_remote.cpp.

namespace godwit {

/// A file on the hub. Each of its strings is safe to use in a path.
struct RemoteFile {
  std::string repository;
  std::string commit;
  std::string name;
  std::string blob;  ///< The content's SHA-256, or for a file kept in Git itself, its object id.
  std::uint64_t bytes = 0;
};

/// The names of the files on a repository's main branch, less any that are unsafe in a path.
std::vector<std::string> list_repository(const HubConfig& config, const std::string& repository);

/// What one of those files is today.
RemoteFile describe_file(const HubConfig& config, const std::string& repository,
                         const std::string& name);

/// Appends to `partial` until it is the whole file, with the right checksum. A failure leaves what
/// can be resumed. The caller keeps other writers away.
void download(const HubConfig& config, const RemoteFile& file, const std::filesystem::path& partial,
              const Progress& progress);

}  // namespace godwit
