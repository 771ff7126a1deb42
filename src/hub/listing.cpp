#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "hub/http.hpp"
#include "hub/names.hpp"
#include "hub/remote.hpp"

namespace godwit {
namespace {
using Json = nlohmann::json;

constexpr std::size_t kListingLimit = std::size_t{64} << 20;

[[noreturn]] void fail_to_understand(const std::string& repository) {
  fail(ErrorCode::Network,
       "the answer for {} is not a list of files with checksums. Check HF_ENDPOINT, and whether "
       "this network wants you to log in first.",
       repository);
}

std::vector<RemoteFile> parse_listing(const std::string& text, const std::string& repository) {
  const Json listing = Json::parse(text);
  const auto commit = listing.at("sha").get<std::string>();
  if (!is_hash(commit)) fail_to_understand(repository);
  std::vector<RemoteFile> files;
  for (const Json& entry : listing.at("siblings")) {
    const auto name = entry.at("rfilename").get<std::string>();
    if (!is_file_name(name)) continue;
    const bool large = entry.contains("lfs") && !entry.at("lfs").is_null();
    const Json& content = large ? entry.at("lfs") : entry;
    const auto blob = content.at(large ? "sha256" : "blobId").get<std::string>();
    if (!is_hash(blob) || !content.at("size").is_number_unsigned()) fail_to_understand(repository);
    files.push_back({repository, commit, name, blob, content.at("size").get<std::uint64_t>()});
  }
  return files;
}

}  // namespace

std::vector<RemoteFile> list_repository(const HubConfig& config, const std::string& repository) {
  std::string text;
  const auto failure =
      http_get(config, {.path = fmt::format("/api/models/{}/revision/main?blobs=true", repository),
                        .subject = repository,
                        .silence_limit = config.answer_timeout,
                        .on_content = [&](std::string_view bytes) {
                          text += bytes;
                          if (text.size() > kListingLimit) fail_to_understand(repository);
                        }});
  if (failure) throw Error(failure->error);
  try {
    return parse_listing(text, repository);
  } catch (const Json::exception&) {
    fail_to_understand(repository);
  }
}

}  // namespace godwit
