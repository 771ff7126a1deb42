#pragma once

#include <cstdint>
#include <filesystem>

namespace godwit::server::ai00 {

/// Replaces `folder` with the archive's content, and only once all of that has been unpacked beside
/// it. Throws BadFormat for an archive that is damaged, has more than `most_bytes`, or has a link
/// or a name that leads outside.
void unzip(const std::filesystem::path& archive, const std::filesystem::path& folder,
           std::uint64_t most_bytes);

}  // namespace godwit::server::ai00
