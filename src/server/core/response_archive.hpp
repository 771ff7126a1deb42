#pragma once

#include "server/core/database.hpp"
#include "server/core/response_store.hpp"

namespace godwit::server {

/// The text of stored responses in the data folder, for --keep-responses. Beyond `most_bytes`, the
/// tenant that has the most loses its oldest.
class ResponseArchive {
 public:
  ResponseArchive(Database& database, std::uint64_t most_bytes)
      : database_(database), most_bytes_(most_bytes) {}

  void add(const std::string& tenant, const std::string& id, const StoredResponse& response) const;
  /// The response has no state.
  [[nodiscard]] std::optional<StoredResponse> find(const std::string& tenant,
                                                   const std::string& id) const;
  [[nodiscard]] std::optional<Message> find_reply(const std::string& tenant,
                                                  const std::string& id) const;
  /// Returns whether the id was known.
  [[nodiscard]] bool remove(const std::string& tenant, const std::string& id) const;

 private:
  Database& database_;
  std::uint64_t most_bytes_;
};

}  // namespace godwit::server
