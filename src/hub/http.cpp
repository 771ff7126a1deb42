#include "hub/http.hpp"

#include <array>
#include <exception>
#include <memory>
#include <utility>

#include <curl/curl.h>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/platform.hpp"
#include "base/quote.hpp"
#include "base/url.hpp"

namespace godwit {
namespace {
using Clock = std::chrono::steady_clock;

constexpr std::size_t kErrorBodyLimit = 1000;

/// The host and port, without the credentials or signature that a URL may carry.
std::string host_of(std::string_view url) {
  const std::optional<Url> parts = parse_url(url.substr(0, url.find('?')));
  return parts ? parts->authority : "the hub";
}

std::string_view trim(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  return text.empty() ? text : text.substr(text.find_first_not_of(" \t\r\n"));
}

/// A server's own words in brackets, from plain text or {"error": ...}. A web page gives none.
std::string explanation(std::string_view text) {
  constexpr std::string_view kJsonKey = "\"error\"";
  if (const std::size_t key = text.find(kJsonKey); key != std::string_view::npos) {
    text.remove_prefix(text.find('"', key + kJsonKey.size()) + 1);
    text = text.substr(0, text.find("\"}"));
  }
  text = trim(text);
  return text.empty() || text.front() == '<' ? "" : fmt::format(" ({})", quote(text));
}

std::string_view remedy_for_status(long status, bool have_token) {
  switch (status) {
    case 401:
      // The hub does not tell anonymous callers whether a private repository exists.
      return have_token
                 ? "The token was refused, and the repository is not public. Check the name, "
                   "and renew HF_TOKEN or run `hf auth login`."
                 : "Check the name; if the repository is private or gated, set HF_TOKEN and "
                   "leave HF_HUB_DISABLE_IMPLICIT_TOKEN unset.";
    case 403:
      return "Access is denied. If the repository is gated, accept its terms and set HF_TOKEN; "
             "if this network blocks it, set HF_ENDPOINT to a mirror or name a local file.";
    case 404: return "Check the name.";
    case 408: return "The request timed out: try again later.";
    case 429:
      return have_token ? "There were too many requests: wait a few minutes."
                        : "There were too many requests: wait a few minutes, or set HF_TOKEN.";
    default:
      return status >= 500 ? "The server is in trouble: try again later."
                           : "Check HF_ENDPOINT and the proxy settings.";
  }
}

/// The libcurl of a release is built for no distribution, so it knows of no certificates.
std::optional<std::filesystem::path> ca_bundle_of(const HubConfig& config) {
  if (!config.ca_bundle.empty()) return config.ca_bundle;
  return curl_version_info(CURLVERSION_NOW)->cainfo ? std::nullopt : system_certificates();
}

class Transfer {
 public:
  Transfer(const HubConfig& config, const HttpRequest& request)
      : config_(config), request_(request) {
    if (!curl_) fail(ErrorCode::Network, "libcurl cannot start. Check its installation.");
    set(CURLOPT_URL, (config.endpoint + request.path).c_str());
    set(CURLOPT_USERAGENT, GODWIT_USER_AGENT);
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    if (config.endpoint.starts_with("https:")) set(CURLOPT_REDIR_PROTOCOLS_STR, "https");
    if (!config.token.empty()) {
      // libcurl withholds credentials once a redirect changes the host, port or scheme.
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, config.token.c_str());
    }
    if (const auto bundle = ca_bundle_of(config)) set(CURLOPT_CAINFO, bundle->string().c_str());
    // On Windows, a certificate whose revocation list cannot be reached would be refused.
    set(CURLOPT_SSL_OPTIONS, static_cast<long>(CURLSSLOPT_REVOKE_BEST_EFFORT));
    if (!config.ca_folder.empty()) set(CURLOPT_CAPATH, config.ca_folder.string().c_str());
    if (request.offset > 0) set(CURLOPT_RANGE, fmt::format("{}-", request.offset).c_str());
    if (!request.on_content) set(CURLOPT_NOBODY, 1L);
    set(CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(config.answer_timeout.count()));
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    // Otherwise a timeout still waits for a name server that does not answer.
    set(CURLOPT_QUICK_EXIT, 1L);
#endif
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_BUFFERSIZE, 1L << 19);
    set(CURLOPT_ERRORBUFFER, detail_.data());
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_HEADERFUNCTION, &Transfer::deliver<&Transfer::receive_header>);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, &Transfer::deliver<&Transfer::receive_content>);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_XFERINFOFUNCTION, &Transfer::on_tick);
    set(CURLOPT_XFERINFODATA, this);
    set(CURLOPT_NOPROGRESS, 0L);
  }

  std::optional<HttpFailure> run() {
    const CURLcode result = curl_easy_perform(curl_.get());
    if (exception_) std::rethrow_exception(exception_);
    if (satisfied_) return std::nullopt;
    if (status() >= 400 || (result == CURLE_OK && !succeeded())) return refusal();
    if (result != CURLE_OK) return breakdown(result);
    return std::nullopt;
  }

 private:
  static CURL* open() {
    static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
    return started == CURLE_OK ? curl_easy_init() : nullptr;
  }

  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  [[nodiscard]] long status() const {
    long code = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  [[nodiscard]] bool succeeded() const { return status() == 200 || status() == 206; }

  [[nodiscard]] std::string host() const {
    const char* url = nullptr;
    curl_easy_getinfo(curl_.get(), CURLINFO_EFFECTIVE_URL, &url);
    return host_of(url != nullptr ? std::string_view(url) : config_.endpoint);
  }

  bool receive_header(std::string_view line) {
    const std::size_t colon = line.find(':');
    if (line.starts_with("HTTP/")) {
      headers_.clear();
    } else if (colon != std::string_view::npos) {
      headers_[lower_case(line.substr(0, colon))] = trim(line.substr(colon + 1));
    } else if (request_.on_headers && status() < 400) {
      satisfied_ = request_.on_headers(headers_);
    }
    return !satisfied_;
  }

  bool receive_content(std::string_view bytes) {
    if (!succeeded()) {
      error_body_ += bytes;
      return error_body_.size() < kErrorBodyLimit;
    }
    if (!std::exchange(begun_, true) && request_.offset > 0 && status() == 200) {
      request_.on_restart();
    }
    request_.on_content(bytes);
    last_heard_ = Clock::now();
    return true;
  }

  /// Passes bytes from libcurl to a method, which returns false to end the transfer.
  template <bool (Transfer::*Receive)(std::string_view)>
  static std::size_t deliver(char* data, std::size_t, std::size_t size, void* self) noexcept {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      return (transfer.*Receive)({data, size}) ? size : 0;
    } catch (...) {
      transfer.exception_ = std::current_exception();  // It must not unwind through C.
      return 0;
    }
  }

  /// libcurl calls this at least once a second.
  static int on_tick(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) noexcept {
    const auto& transfer = *static_cast<const Transfer*>(self);
    return Clock::now() - transfer.last_heard_ > transfer.request_.silence_limit ? 1 : 0;
  }

  [[nodiscard]] HttpFailure refusal() const {
    const auto header = headers_.find("x-error-message");
    const long code = status();
    return {Error(code == 404 ? ErrorCode::NotFound : ErrorCode::Network,
                  fmt::format("{} answered {} for {}{}. {}", host(), code, request_.subject,
                              explanation(header != headers_.end() ? header->second : error_body_),
                              remedy_for_status(code, !config_.token.empty()))),
            false, code, headers_};
  }

  [[nodiscard]] HttpFailure breakdown(CURLcode result) const {
    std::string cause = detail_[0] != '\0' ? detail_.data() : curl_easy_strerror(result);
    if (result == CURLE_ABORTED_BY_CALLBACK) {
      cause = fmt::format("it was silent for {:g} s",
                          std::chrono::duration<double>(request_.silence_limit).count());
    }
    const bool untrusted =
        result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE;
    return {Error(ErrorCode::Network,
                  fmt::format("cannot get {} from {}: {}. {}", request_.subject, host(), cause,
                              untrusted ? "Set SSL_CERT_FILE to the certificates to trust."
                                        : "Check the connection, HF_ENDPOINT and https_proxy.")),
            !untrusted};
  }

  const HubConfig& config_;
  const HttpRequest& request_;
  std::array<char, CURL_ERROR_SIZE> detail_{};
  HttpHeaders headers_;
  std::string error_body_;
  std::exception_ptr exception_;
  Clock::time_point last_heard_ = Clock::now();
  bool begun_ = false;
  bool satisfied_ = false;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{open(), curl_easy_cleanup};
};

}  // namespace

std::optional<HttpFailure> http_send(const HubConfig& config, const HttpRequest& request) {
  // libcurl would guess plain HTTP, and send the token in the clear.
  if (!config.endpoint.starts_with("https://") && !config.endpoint.starts_with("http://")) {
    fail(ErrorCode::InvalidArgument,
         "the hub's address \"{}\" does not start with https:// or http://. Correct HF_ENDPOINT.",
         config.endpoint);
  }
  return Transfer(config, request).run();
}

std::string escape_path(std::string_view path) {
  std::string escaped;
  for (const char c : path) {
    if (is_alphanumeric(c) || std::string_view("/-._~").find(c) != std::string_view::npos) {
      escaped += c;
    } else {
      escaped += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return escaped;
}

}  // namespace godwit
