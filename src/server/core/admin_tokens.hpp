#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// JSON Web Tokens, signed with HS256, with ai00's claims `sid` and `exp`. Times are Unix seconds.

namespace godwit::server {

std::string sign_token(std::string_view secret, const std::string& app_id, std::int64_t expiry);
bool is_valid_token(std::string_view secret, std::string_view token, std::int64_t now);

std::string random_secret();

}  // namespace godwit::server
