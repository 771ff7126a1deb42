#include "server/http/content_types.hpp"

#include <map>

#include "base/ascii.hpp"

namespace godwit::http {

const char* content_type_of(const std::filesystem::path& file) {
  static const std::map<std::string, const char*> types{{".html", "text/html; charset=utf-8"},
                                                        {".htm", "text/html; charset=utf-8"},
                                                        {".css", "text/css; charset=utf-8"},
                                                        {".js", "text/javascript; charset=utf-8"},
                                                        {".mjs", "text/javascript; charset=utf-8"},
                                                        {".txt", "text/plain; charset=utf-8"},
                                                        {".md", "text/markdown; charset=utf-8"},
                                                        {".json", "application/json"},
                                                        {".map", "application/json"},
                                                        {".wasm", "application/wasm"},
                                                        {".svg", "image/svg+xml"},
                                                        {".png", "image/png"},
                                                        {".jpg", "image/jpeg"},
                                                        {".jpeg", "image/jpeg"},
                                                        {".gif", "image/gif"},
                                                        {".webp", "image/webp"},
                                                        {".ico", "image/x-icon"},
                                                        {".ttf", "font/ttf"},
                                                        {".woff", "font/woff"},
                                                        {".woff2", "font/woff2"}};
  const auto found = types.find(lower_case(file.extension().string()));
  return found == types.end() ? "application/octet-stream" : found->second;
}

}  // namespace godwit::http
