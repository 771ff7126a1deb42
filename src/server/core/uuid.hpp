#pragma once

#include <string>
#include <string_view>

namespace godwit::server {

inline constexpr std::string_view kNilUuid = "00000000-0000-0000-0000-000000000000";

std::string random_uuid();

/// A UUID, whether bare, hyphenated, in braces or a URN, in lower case with hyphens. Any other id
/// stays as it is.
std::string canonical_id(std::string_view id);

}  // namespace godwit::server
