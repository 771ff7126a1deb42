#include "base/platform.hpp"

#include <fmt/core.h>
#include <sys/utsname.h>

namespace godwit {

std::error_code create_link(const std::filesystem::path& target,
                            const std::filesystem::path& link) {
  std::error_code error;
  std::filesystem::create_symlink(target, link, error);
  return error;
}

std::optional<std::filesystem::path> system_certificates() {
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt",  // Debian, Ubuntu, Arch, Gentoo
                           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora, Red Hat
                           "/etc/ssl/ca-bundle.pem",                             // SUSE
                           "/etc/ssl/cert.pem"}) {                               // macOS
    std::error_code ignored;
    if (std::filesystem::exists(file, ignored)) return file;
  }
  return std::nullopt;
}

bool needs_reuse_address() { return true; }

std::string operating_system() {
  utsname names{};
  ::uname(&names);
  return fmt::format("{} {} {}", names.sysname, names.release, names.machine);
}

}  // namespace godwit
