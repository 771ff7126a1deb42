#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "server/http/message.hpp"

// Parsing and serialising HTTP/1.1, independent of sockets.

namespace godwit::http {

/// What a request's head decides about the form of its response.
struct Framing {
  bool keep_alive = false;
  bool chunks = true;  ///< Otherwise a stream ends by closing the connection.
  bool head_only = false;
};

/// Reads one request into `request`, which must outlive it.
class RequestParser {
 public:
  RequestParser(Request& request, std::uint64_t most_body_bytes);
  ~RequestParser();

  /// Returns how many bytes it consumed; pass the rest again. It pauses after the head. If it
  /// throws a Refusal, the request holds as much of the head as was parsed.
  std::size_t read(std::string_view bytes);

  [[nodiscard]] bool has_head() const;
  [[nodiscard]] bool has_all() const;
  [[nodiscard]] std::size_t body_size() const;
  [[nodiscard]] Framing framing() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

inline constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";

std::string write_response(const Response& response, const Framing& framing);
/// The response's body is left out.
std::string write_stream_head(const Response& response, const Framing& framing);
void append_stream_part(std::string_view part, bool last, const Framing& framing, std::string& out);

}  // namespace godwit::http
