#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <string>

#include "godwit/model_info.hpp"
#include "server/ai00/paths.hpp"
#include "server/core/json_text.hpp"

namespace godwit::server::ai00 {

/// ai00's object for a model's sizes.
JsonText describe_model(const ModelInfo& info);

/// A folder's regular files by name, as ai00 lists them. Links that lead out of it are left out.
/// Throws NotFound.
JsonText list_folder(const std::filesystem::path& folder, bool with_hashes);

/// Lists one folder with hashes. A file is hashed again only when its size or time changes, so
/// repeated calls cannot load the server.
class CachedListing {
 public:
  explicit CachedListing(std::filesystem::path folder) : folder_(std::move(folder)) {}

  JsonText list(const ShowPath& show);

 private:
  struct Known {
    std::uintmax_t size = 0;
    std::filesystem::file_time_type time;
    std::string sha;
    std::optional<JsonText> info;  ///< Unset until the file has been read.
  };

  std::filesystem::path folder_;
  std::mutex mutex_;
  std::map<std::filesystem::path, Known> known_;
};

}  // namespace godwit::server::ai00
