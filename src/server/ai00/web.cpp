#include "server/ai00/web.hpp"

#include <spdlog/spdlog.h>

#include "base/file_source.hpp"
#include "base/url.hpp"
#include "server/ai00/admin/unzip.hpp"
#include "server/ai00/paths.hpp"
#include "server/http/content_types.hpp"

namespace godwit::server::ai00 {
namespace {
namespace fs = std::filesystem;

constexpr const char* kSite = "assets/temp";
constexpr const char* kPlugins = "assets/www/plugins";

http::Response serve_file(const http::Request& request) {
  std::error_code ignored;
  fs::path file = kSite / fs::path(request.path).relative_path();
  if (is_inside(kSite, file) && fs::is_directory(file, ignored)) {
    // A page's relative links need the slash.
    if (file.has_filename()) {
      return {
          301, "", "text/plain", {{"Location", percent_encode(file.filename().string()) + "/"}}};
    }
    file /= "index.html";
  }
  if (!is_inside(kSite, file) || !fs::is_regular_file(file, ignored))
    throw http::Refusal(404, "there is no such route or file.");
  return {200, std::string(file_source(file)->read_all().text()), http::content_type_of(file)};
}

}  // namespace

bool add_web_ui(http::Router& router, const Settings& settings) {
  const auto unpack = [&](const fs::path& archive, const fs::path& folder) {
    try {
      unzip(archive, folder, settings.limits.unzip_bytes);
      return true;
    } catch (const Error& error) {
      spdlog::warn("Going on without this part of the web UI: {}", error.what());
      return false;
    }
  };
  if (settings.web_archive.empty()) return false;
  if (is_inside(kSite, settings.web_archive)) {
    throw Error(ErrorCode::InvalidArgument,
                "web.path lies in assets/temp, which it would replace. Move it to assets/www.");
  }
  if (!unpack(settings.web_archive, kSite)) return false;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(kPlugins, ignored)) {
    const std::string name = entry.path().stem().string();
    // "...zip" would name the folder above.
    if (entry.path().extension() == ".zip" && name != "api" && !name.starts_with('.'))
      unpack(entry.path(), fs::path(kSite) / "plugins" / name);
  }
  router.add({.method = "GET", .path = "/*", .handler = http::at_once(serve_file)});
  return true;
}

}  // namespace godwit::server::ai00
