// /admin/files: listing, unpacking, and reading and writing configurations.

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <spdlog/spdlog.h>

#include "server/ai00/admin/config_files.hpp"
#include "server/ai00/admin/listing.hpp"
#include "server/ai00/admin/routes.hpp"
#include "server/ai00/admin/unzip.hpp"
#include "server/ai00/paths.hpp"

namespace godwit::server::ai00 {
namespace {
namespace fs = std::filesystem;

using Roots = std::span<const char* const>;
constexpr const char* kFileRoots[] = {"assets/models", "assets/tokenizer", "assets/configs",
                                      "assets/www"};
constexpr const char* kUnzipRoots[] = {"assets/unzip", "assets/temp"};

bool exists_inside(Roots roots, const fs::path& path) {
  std::error_code ignored;
  return std::ranges::any_of(roots, [&](const char* root) { return is_inside(root, path); }) &&
         fs::exists(path, ignored);
}

fs::path existing(const Field& field, Roots roots) {
  if (exists_inside(roots, field.string())) return field.string();
  throw http::Refusal(403, fmt::format("{} must exist, and lie inside {}.",
                                       JsonText(field.string()).text(), fmt::join(roots, " or ")));
}

http::Response plain(int status, const char* text = "") { return {status, text, "text/plain"}; }

http::Response list(const Field& body, const Services& /*services*/) {
  const std::string& folder = body["path"].string();
  const bool with_hashes = body["is_sha"].boolean_or(false);
  if (!exists_inside(kFileRoots, folder)) return plain(403, "ERROR");
  if (!fs::is_directory(folder)) return plain(404, "ERROR");
  return {200, list_folder(folder, with_hashes).text()};
}

http::Response answer_unzip(const Field& body, const Services& services) {
  const fs::path archive = existing(body.either("path", "zip_path"), kFileRoots);
  const fs::path folder = existing(body.either("output", "target_dir"), kUnzipRoots);
  if (!fs::is_directory(folder)) throw http::Refusal(404, "the output is not a folder.");
  try {
    unzip(archive, folder, services.settings.limits.unzip_bytes);
  } catch (const Error& error) {
    throw http::Refusal(404, error.what());
  }
  return plain(200);
}

http::Response read_configuration(const Field& body, const Services& /*services*/) {
  const fs::path file = existing(body["path"], kFileRoots);
  try {
    return {200, JsonText::of(load_config(file)).text()};
  } catch (const Error& error) {
    spdlog::warn("Cannot show {}: {}", file.string(), error.what());
    return plain(404, "NOT_FOUND");
  }
}

http::Response write_configuration(const Field& body, const Services& /*services*/) {
  const fs::path file = fs::canonical(existing(body["path"], kFileRoots));
  if (file.extension() != ".toml") throw http::Refusal(403, "only a .toml file may be written.");
  if (!body["config"].is_object()) body["config"].expected("an object");
  save_config(file, body["config"].json());
  return plain(200);
}

}  // namespace

void add_file_routes(http::Router& router, Services& services) {
  const auto add = [&](const char* name, http::Response (*answer)(const Field&, const Services&)) {
    router.add(admin_route(services, "POST", std::string("/admin/files/") + name,
                           http::at_once([&services, answer](const http::Request& request) {
                             return answer(parse_body(request, services.settings.limits).root(),
                                           services);
                           })));
  };
  add("dir", list);
  add("ls", list);
  add("unzip", answer_unzip);
  add("config/load", read_configuration);
  add("config/save", write_configuration);
}

}  // namespace godwit::server::ai00
