#include "hub/retry.hpp"

#include <algorithm>
#include <limits>
#include <thread>

#include "base/ascii.hpp"
#include "base/error.hpp"

namespace godwit {
namespace {
using namespace std::chrono_literals;

constexpr int kMostRetries = 5;
/// The hub counts requests over five minutes.
constexpr std::chrono::seconds kLongestWait = 10min;

std::optional<int> parse_count(std::string_view text) {
  return parse_within(text, 0, std::numeric_limits<int>::max());
}

/// A number of a header such as `"api";r=0;t=55`. `key` is as in ";r=".
std::optional<int> limit_parameter(std::string header, std::string_view key) {
  std::erase(header, ' ');
  const std::size_t at = header.find(key);
  if (at == std::string::npos) return std::nullopt;
  header.erase(0, at + key.size());
  return parse_count(header.substr(0, header.find_first_of(";,")));
}

std::optional<HttpFailure> outlast_outage(const HubConfig& config, const HttpRequest& request) {
  for (int retry = 1;; ++retry) {
    std::optional<HttpFailure> failure = http_send(config, request);
    const long status = failure ? failure->status : 0;
    if ((status != 408 && status != 429 && status < 500) || retry > kMostRetries) return failure;

    const std::optional<std::chrono::seconds> asked = requested_wait(status, failure->headers);
    if (asked > kLongestWait) {
      return HttpFailure{Error(
          ErrorCode::Network,
          fmt::format("{} It asks for a wait of {} s.", failure->error.what(), asked->count()))};
    }
    // The server has rounded its figure, so a pause is added to it.
    const auto pause =
        asked ? *asked + config.retry_pause : config.retry_pause * std::min(1 << (retry - 1), 8);
    if (config.notify) {
      config.notify(fmt::format("The hub answered {} for {}. Retry {} of {} follows in {:g} s.",
                                status, request.subject, retry, kMostRetries,
                                std::chrono::duration<double>(pause).count()));
    }
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace

std::optional<std::chrono::seconds> requested_wait(long status, const HttpHeaders& headers) {
  std::optional<int> seconds;
  const auto limit = headers.find("ratelimit");
  if (status == 429 && limit != headers.end() && limit_parameter(limit->second, ";r=") == 0)
    seconds = limit_parameter(limit->second, ";t=");
  if (const auto after = headers.find("retry-after"); !seconds && after != headers.end())
    seconds = parse_count(after->second);
  return seconds ? std::optional(std::chrono::seconds(*seconds)) : std::nullopt;
}

std::optional<HttpFailure> http_send_with_retries(const HubConfig& config,
                                                  const HttpRequest& request) {
  std::optional<HttpFailure> failure = outlast_outage(config, request);
  if (!failure || failure->status != 401 || config.token.empty()) return failure;
  HubConfig anonymous = config;
  anonymous.token.clear();
  std::optional<HttpFailure> second = outlast_outage(anonymous, request);
  const bool needs_token = second && (second->status == 401 || second->status == 403);
  return needs_token ? failure : second;
}

}  // namespace godwit
