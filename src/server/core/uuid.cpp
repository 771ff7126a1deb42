#include "server/core/uuid.hpp"

#include <boost/uuid/random_generator.hpp>
#include <boost/uuid/string_generator.hpp>
#include <boost/uuid/uuid_io.hpp>

namespace godwit::server {

std::string random_uuid() { return to_string(boost::uuids::random_generator()()); }

std::string canonical_id(std::string_view id) {
  constexpr std::string_view kUrn = "urn:uuid:";
  const std::string_view bare = id.substr(id.starts_with(kUrn) ? kUrn.size() : 0);
  try {
    return to_string(boost::uuids::string_generator()(bare.begin(), bare.end()));
  } catch (const std::runtime_error&) {
    return std::string(id);
  }
}

}  // namespace godwit::server
