#include "server/ai00/admin/listing.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <openssl/evp.h>

#include "base/error.hpp"
#include "base/file_source.hpp"
#include "server/ai00/paths.hpp"
#include "server/core/model_files.hpp"

namespace godwit::server::ai00 {
namespace {
namespace fs = std::filesystem;

/// ai00's SHA-256, which covers only ten samples of a large file. Empty if the file cannot be read.
std::string sampled_hash(const fs::path& path) try {
  constexpr std::uint64_t kPieces = 10;
  constexpr std::uint64_t kPieceBytes = 1'000'000;
  const auto file = file_source(path);
  std::string bytes;
  if (file->size() <= kPieces * kPieceBytes) {
    bytes = file->read_all().text();
  } else {
    for (std::uint64_t i = 0; i < kPieces; ++i)
      bytes += file->read(i * (file->size() / kPieces), kPieceBytes).text();
  }
  std::array<unsigned char, 32> digest{};
  if (EVP_Digest(bytes.data(), bytes.size(), digest.data(), nullptr, EVP_sha256(), nullptr) != 1)
    return "";
  return fmt::format("{:02x}", fmt::join(digest, ""));
} catch (const Error&) {
  return "";
}

std::vector<fs::path> files_of(const fs::path& folder, const std::string& shown) {
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  if (error) fail(ErrorCode::NotFound, "cannot list {}: {}.", shown, error.message());
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : entries) {
    if (entry.is_regular_file(error) && is_inside(folder, entry.path()))
      files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

JsonText model_in(const fs::path& file) {
  const std::optional<ModelInfo> info = peek_at_model(file);
  return info ? describe_model(*info) : JsonText();
}

JsonText describe_file(const fs::path& file, const std::string& shown, const std::string& sha,
                       const JsonText& info) {
  std::error_code ignored;
  return object({{"path", shown},
                 {"name", file.filename().string()},
                 {"size", fs::file_size(file, ignored)},
                 {"sha", sha},
                 {"info", info}});
}

}  // namespace

JsonText describe_model(const ModelInfo& info) {
  const ModelInfo::Ranks& ranks = info.ranks;
  JsonText custom = "None";
  if (info.version == 6)
    custom = object({{"V6", object({{"time_mix", ranks.shift}, {"time_decay", ranks.decay}})}});
  if (info.version == 7) {
    custom = object(
        {{"V7",
          object({{"w", ranks.decay}, {"a", ranks.rate}, {"g", ranks.gate}, {"v", ranks.value}})}});
  }
  return object({{"version", fmt::format("V{}", info.version)},
                 {"num_layer", info.layers},
                 {"num_emb", info.width},
                 {"num_hidden", info.hidden},
                 {"num_vocab", info.vocabulary},
                 {"num_head", std::max(info.heads(), 1)},
                 {"custom", custom}});
}

JsonText list_folder(const fs::path& folder, bool with_hashes) {
  Items list;
  for (const fs::path& file : files_of(folder, folder.string())) {
    list.push_back(
        describe_file(file, file.string(), with_hashes ? sampled_hash(file) : "", model_in(file)));
  }
  return list;
}

JsonText CachedListing::list(const ShowPath& show) {
  const std::lock_guard lock(mutex_);
  std::map<fs::path, Known> present;
  Items entries;
  for (const fs::path& file : files_of(folder_, "the folder of models")) {
    std::error_code ignored;
    Known now{fs::file_size(file, ignored), fs::last_write_time(file, ignored)};
    const Known& before = known_[file];
    const bool same = before.info && before.size == now.size && before.time == now.time;
    now.sha = same ? before.sha : sampled_hash(file);
    now.info = same ? *before.info : model_in(file);
    entries.push_back(describe_file(file, show(file), now.sha, *now.info));
    present[file] = std::move(now);
  }
  known_ = std::move(present);
  return entries;
}

}  // namespace godwit::server::ai00
