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

std::vector<fs::path> files_of(const fs::path& folder) {
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  if (error) fail(ErrorCode::NotFound, "cannot list {}: {}.", folder.string(), error.message());
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : entries) {
    if (entry.is_regular_file(error) && is_inside(folder, entry.path()))
      files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

JsonText describe_file(const fs::path& file, bool with_hash) {
  std::error_code ignored;
  const std::optional<ModelInfo> info = peek_at_model(file);
  return object({{"path", file.string()},
                 {"name", file.filename().string()},
                 {"size", fs::file_size(file, ignored)},
                 {"sha", with_hash ? sampled_hash(file) : ""},
                 {"info", info ? describe_model(*info) : JsonText()}});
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
  for (const fs::path& file : files_of(folder)) list.push_back(describe_file(file, with_hashes));
  return list;
}

JsonText CachedListing::list() {
  const std::lock_guard lock(mutex_);
  std::map<fs::path, Known> present;
  Items entries;
  for (const fs::path& file : files_of(folder_)) {
    std::error_code ignored;
    Known now{fs::file_size(file, ignored), fs::last_write_time(file, ignored)};
    const Known& before = known_[file];
    const bool same = before.entry && before.size == now.size && before.time == now.time;
    now.entry = same ? *before.entry : describe_file(file, true);
    entries.push_back(*now.entry);
    present[file] = std::move(now);
  }
  known_ = std::move(present);
  return entries;
}

}  // namespace godwit::server::ai00
