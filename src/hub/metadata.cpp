#include <charconv>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "hub/names.hpp"
#include "hub/remote.hpp"
#include "hub/retry.hpp"

namespace godwit {
namespace {
using Json = nlohmann::json;

constexpr std::size_t kListingLimit = std::size_t{64} << 20;

[[noreturn]] void fail_to_understand(const std::string& subject, std::string_view expected) {
  fail(ErrorCode::Network,
       "the answer for {} does not hold {}. Check HF_ENDPOINT, and whether this network wants you "
       "to log in first.",
       subject, expected);
}

/// An ETag without its quotes and the mark of weakness, W/, which compressing proxies add.
std::string unquote(std::string tag) {
  tag.erase(0, tag.find('"') + 1);
  return tag.substr(0, tag.find('"'));
}

}  // namespace

std::vector<std::string> list_repository(const HubConfig& config, const std::string& repository) {
  constexpr std::string_view kExpected = "a list of files";
  std::string text;
  const auto collect = [&](std::string_view bytes) {
    text += bytes;
    if (text.size() > kListingLimit) fail_to_understand(repository, kExpected);
  };
  const HttpRequest request{.path = fmt::format("/api/models/{}/revision/main", repository),
                            .subject = repository,
                            .silence_limit = config.answer_timeout,
                            .on_content = collect};
  if (const auto failure = http_send_with_retries(config, request)) throw Error(failure->error);

  std::vector<std::string> names;
  try {
    const Json listing = Json::parse(text);
    for (const Json& entry : listing.at("siblings")) {
      auto name = entry.at("rfilename").get<std::string>();
      if (is_file_name(name)) names.push_back(std::move(name));
    }
  } catch (const Json::exception&) {
    fail_to_understand(repository, kExpected);
  }
  return names;
}

// The hub can put checksums in its listing, but mirrors need not. These headers are what
// huggingface_hub goes by, so every mirror has them and both programs give a blob the same name.
RemoteFile describe_file(const HubConfig& config, const std::string& repository,
                         const std::string& name) {
  HttpHeaders headers;
  // A large file is described by the redirect to its storage, which need not be followed.
  const auto collect = [&](const HttpHeaders& answer) {
    for (const auto& [key, value] : answer) headers[key] = value;
    return headers.contains("x-linked-size");
  };
  const HttpRequest request{
      .path = fmt::format("/{}/resolve/main/{}", repository, escape_path(name)),
      .subject = name,
      .silence_limit = config.download_timeout,
      .on_headers = collect};
  if (const auto failure = http_send_with_retries(config, request)) throw Error(failure->error);

  const auto either = [&](const char* first, const char* second) {
    return headers[headers.contains(first) ? first : second];
  };
  RemoteFile file{repository, headers["x-repo-commit"], name,
                  unquote(either("x-linked-etag", "etag"))};
  const std::string size = either("x-linked-size", "content-length");
  if (!is_hash(file.commit) || !is_hash(file.blob) ||
      std::from_chars(size.data(), size.data() + size.size(), file.bytes).ec != std::errc{}) {
    fail_to_understand(name, "its commit, checksum and size");
  }
  return file;
}

}  // namespace godwit
