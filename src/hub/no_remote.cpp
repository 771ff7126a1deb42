#include "base/error.hpp"
#include "hub/remote.hpp"

namespace godwit {
namespace {

[[noreturn]] void refuse(const std::string& repository) {
  fail(ErrorCode::Network,
       "cannot download from {}: this program was built with GODWIT_DOWNLOADS=OFF. Rebuild it with "
       "-DGODWIT_DOWNLOADS=ON, or download the file yourself and give its path.",
       repository);
}

}  // namespace

std::vector<std::string> list_repository(const HubConfig&, const std::string& repository) {
  refuse(repository);
}

RemoteFile describe_file(const HubConfig&, const std::string& repository, const std::string&) {
  refuse(repository);
}

void download(const HubConfig&, const RemoteFile& file, const std::filesystem::path&,
              const Progress&) {
  refuse(file.repository);
}

}  // namespace godwit
