#include "fuzz/browser_zip.hpp"

#include "formats/zip_archive.hpp"
#include "fuzz/targets.hpp"

namespace godwit::fuzz {

void read_as_browser(const ByteSource& source) {
  ZipArchive archive(source);
  for (const std::string& name : archive.names()) {
    const std::optional<ZipMember> member = archive.locate(name);
    expect_that(member && member->extent.offset <= source.size() &&
                    member->extent.length <= source.size() - member->extent.offset,
                "a member that is listed does not lie within its archive");
  }
}

}  // namespace godwit::fuzz
