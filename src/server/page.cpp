#include "server/page.hpp"

#include <embedded/page_files.hpp>
#include <embedded/page_files_index.hpp>

#include "base/byte_source.hpp"
#include "server/http/content_types.hpp"

namespace godwit::server {
namespace {

/// The page shows what a model wrote, and holds keys. It may run only its own files, talk only to
/// this server, never parse a string as HTML, and not be framed.
constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

}  // namespace

void add_page(http::Router& router) {
  std::string_view rest = Bytes{embedded::page_files()}.text();
  for (const auto& [name, size] : embedded::page_files_index) {
    const auto send = [content = rest.substr(0, size),
                       type = http::content_type_of(name)](const http::Request&) {
      return http::Response{.body = std::string(content),
                            .content_type = type,
                            .headers = {{"Content-Security-Policy", kPolicy},
                                        {"X-Content-Type-Options", "nosniff"},
                                        {"Cache-Control", "no-cache"}}};
    };
    rest.remove_prefix(size);
    router.add({.method = "GET",
                .path = name == "page/index.html" ? "/" : "/ui/" + std::string(name),
                .handler = http::at_once(send),
                .cross_origin = false,
                .quick = true});
  }
}

}  // namespace godwit::server
