#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <variant>

namespace godwit::store {

struct ServerAddress {
  std::string host;
  int port = 6379;
  std::string user;
  std::string password;
  int database = 0;

  bool operator==(const ServerAddress&) const = default;
};

using Address = std::variant<std::filesystem::path, ServerAddress>;

/// A folder, or redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], also as valkey://. Throws
/// InvalidArgument, with a message that holds no password.
Address parse_address(std::string_view text);

/// For logs: it has no password.
std::string to_string(const Address& address);

}  // namespace godwit::store
