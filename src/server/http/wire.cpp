#include "server/http/wire.hpp"

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <fmt/core.h>

#include "base/ascii.hpp"
#include "server/http/server.hpp"

namespace godwit::http {
namespace {

namespace beast = boost::beast::http;

/// All but the blank line that ends it.
std::string write_head(const Response& response, const Framing& framing) {
  const std::string_view reason =
      beast::obsolete_reason(beast::int_to_status(static_cast<unsigned>(response.status)));
  std::string head = fmt::format("HTTP/1.1 {} {}\r\nConnection: {}\r\n", response.status, reason,
                                 framing.keep_alive ? "keep-alive" : "close");
  if (response.status != 204 && !response.content_type.empty()) {
    head += fmt::format("Content-Type: {}\r\nX-Content-Type-Options: nosniff\r\n",
                        response.content_type);
  }
  for (const auto& [name, value] : response.headers) head += fmt::format("{}: {}\r\n", name, value);
  return head;
}

}  // namespace

struct RequestParser::Parts {
  Request& request;
  std::uint64_t most_body_bytes;
  beast::request_parser<beast::string_body> parser;
  std::size_t head_bytes = 0;

  void copy_head() {
    const auto& message = parser.get();
    request.method = message.method_string();
    request.is_head = request.method == "HEAD";
    if (request.is_head) request.method = "GET";
    for (const auto& field : message)
      request.headers.emplace_back(lower_case(field.name_string()), field.value());
    request.set_target(message.target());
  }

  void check_encodings() const {
    // If such a request were treated as having no body, its body would be parsed as the next
    // request.
    if (request.header("transfer-encoding") && !parser.chunked())
      throw Refusal(400, "the only Transfer-Encoding that is understood is chunked.");
    if (lower_case(request.header("content-encoding").value_or("identity")) != "identity")
      throw Refusal(415, "the body has a Content-Encoding. Send it uncompressed.");
  }

  [[noreturn]] void refuse(const boost::system::error_code& error) const {
    if (error == beast::error::body_limit) {
      throw Refusal(413, fmt::format("the body is over the limit of {} bytes. Send less, or start "
                                     "the server with a higher --max-body-bytes.",
                                     most_body_bytes));
    }
    if (error == beast::error::header_limit) {
      throw Refusal(431, fmt::format("the URL and headers are over the limit of {} bytes.",
                                     ConnectionLimits::kHeaderBytes));
    }
    throw Refusal(400, fmt::format("the request is not valid HTTP/1.1: {}.", error.message()));
  }
};

RequestParser::RequestParser(Request& request, std::uint64_t most_body_bytes)
    : parts_(new Parts{request, most_body_bytes}) {
  parts_->parser.header_limit(ConnectionLimits::kHeaderBytes);
  parts_->parser.body_limit(most_body_bytes);
}

RequestParser::~RequestParser() = default;

std::size_t RequestParser::read(std::string_view bytes) {
  auto& parser = parts_->parser;
  const bool in_head = !has_head();
  boost::system::error_code error;
  const std::size_t taken = parser.put(boost::asio::buffer(bytes.data(), bytes.size()), error);
  // Beast sets no limit on a chunk's own header, and none on fields that arrive one by one.
  parts_->head_bytes += in_head ? taken : 0;
  if (error == beast::error::need_more) {
    if ((in_head ? parts_->head_bytes : 0) + bytes.size() - taken <= ConnectionLimits::kHeaderBytes)
      return taken;
    error = beast::error::header_limit;
  }
  if (in_head) parts_->copy_head();
  if (error) parts_->refuse(error);
  if (in_head) parts_->check_encodings();
  if (parser.is_done()) parts_->request.body = std::move(parser.get().body());
  return taken;
}

bool RequestParser::has_head() const { return parts_->parser.is_header_done(); }

bool RequestParser::has_all() const { return parts_->parser.is_done(); }

std::size_t RequestParser::body_size() const {
  return parts_->parser.get().body().size() + parts_->request.body.size();
}

Framing RequestParser::framing() const {
  const auto& message = parts_->parser.get();
  return {.keep_alive = has_all() && message.keep_alive(),
          .chunks = message.version() >= 11,
          .head_only = message.method() == beast::verb::head};
}

std::string write_response(const Response& response, const Framing& framing) {
  std::string bytes = write_head(response, framing);
  if (response.status != 204) bytes += fmt::format("Content-Length: {}\r\n", response.body.size());
  bytes += "\r\n";
  if (!framing.head_only) bytes += response.body;
  return bytes;
}

std::string write_stream_head(const Response& response, const Framing& framing) {
  return write_head(response, framing) +
         (framing.chunks ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n");
}

void append_stream_part(std::string_view part, bool last, const Framing& framing,
                        std::string& out) {
  if (framing.head_only) return;
  if (!framing.chunks) {
    out += part;
    return;
  }
  if (!part.empty()) fmt::format_to(std::back_inserter(out), "{:x}\r\n{}\r\n", part.size(), part);
  if (last) out += "0\r\n\r\n";
}

}  // namespace godwit::http
