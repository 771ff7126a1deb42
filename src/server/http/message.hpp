#pragma once

#include <exception>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace godwit::http {

using Headers = std::vector<std::pair<std::string, std::string>>;

struct Request {
  std::string method;  ///< HEAD is given as GET, and the body of its response is dropped.
  std::string path;    ///< Percent-decoded, so it may hold "..", but no zero byte.
  Headers query;       ///< Decoded.
  Headers headers;     ///< With names in lower case.
  std::string body;
  bool from_loopback = false;
  bool is_head = false;

  /// The first header with that name, which must be in lower case.
  [[nodiscard]] std::optional<std::string_view> header(std::string_view name) const;
  [[nodiscard]] std::optional<std::string_view> parameter(std::string_view name) const;
  /// What follows "Bearer" in that header.
  [[nodiscard]] std::optional<std::string_view> bearer(
      std::string_view name = "authorization") const;

  /// Sets the path and the query. Throws a Refusal.
  void set_target(std::string_view target);
};

struct Response {
  int status = 200;
  std::string body;
  std::string content_type = "application/json";
  Headers headers;
};

/// A request that is not served, and why. Each dialect gives it a body of its own shape.
class Refusal : public std::runtime_error {
 public:
  Refusal(int status, const std::string& message, std::string field = {}, std::string code = {})
      : std::runtime_error(message),
        status_(status),
        field_(std::move(field)),
        code_(std::move(code)) {}

  /// A Refusal is copied. An Error gets the status for its code, and any other exception 500.
  static Refusal of(const std::exception& error);

  /// For a route of an API that this server lacks.
  static Refusal lacking(const Request& request, std::string_view reason);

  [[nodiscard]] int status() const { return status_; }
  /// The part of the body that is at fault, such as "messages[0].role". May be empty.
  [[nodiscard]] const std::string& field() const { return field_; }
  /// A machine-readable code, such as "model_not_found". May be empty.
  [[nodiscard]] const std::string& code() const { return code_; }

 private:
  int status_;
  std::string field_;
  std::string code_;
};

}  // namespace godwit::http
