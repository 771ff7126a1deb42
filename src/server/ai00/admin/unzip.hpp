#pragma once

#include <cstdint>
#include <filesystem>

namespace godwit::server::ai00 {

/// Unpacks the archive beside `folder`, and then replaces `folder` with it. Throws BadFormat if the
/// archive is damaged, exceeds `most_bytes`, or has a link or a path that leads outside.
void unzip(const std::filesystem::path& archive, const std::filesystem::path& folder,
           std::uint64_t most_bytes);

}  // namespace godwit::server::ai00
