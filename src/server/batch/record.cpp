#include "server/batch/record.hpp"

#include <nlohmann/json.hpp>

#include "server/core/stamps.hpp"

namespace godwit::server::batch {
namespace {

JsonText response(int status, const JsonText& body) {
  return object({{"status_code", status}, {"request_id", new_id("req_")}, {"body", body}});
}

std::string record(const Entry& entry, const JsonText& setup, const JsonText& response,
                   const JsonText& error) {
  return object({{"id", new_id("batch_req_")},
                 {"custom_id", entry.custom_id},
                 {"line", entry.line},
                 {"digest", text_or_null(entry.digest)},
                 {"setup", setup},
                 {"response", response},
                 {"error", error}})
             .text() +
         '\n';
}

}  // namespace

std::string answer_record(const Entry& entry, const std::string& setup, const JsonText& body) {
  return record(entry, setup, response(200, body), nullptr);
}

std::string failure_record(const Entry& entry, const http::Refusal& refusal,
                           const Dialect& dialect) {
  const char* kind = refusal.status() >= 500 ? "server_error" : "invalid_request";
  return record(
      entry, nullptr,
      entry.fault ? nullptr : response(refusal.status(), JsonText::raw(dialect.explain(refusal))),
      object(
          {{"code", refusal.code().empty() ? kind : refusal.code()}, {"message", refusal.what()}}));
}

std::optional<Record> read_record(std::string_view line) {
  // A response may be beyond the limits of a Document, which are for requests.
  const Json parsed = Json::parse(line, nullptr, false);
  try {
    const Field root(&parsed, "");
    if (!root["id"].string().starts_with("batch_req_")) return std::nullopt;
    if (root["error"] || root["response"]["status_code"].integer() != 200) return Record{};
    return Record{true, root["custom_id"].string(), root["digest"].string_or(""),
                  root["setup"].string_or("")};
  } catch (const http::Refusal&) {
    return std::nullopt;
  }
}

bool is_torn_record(std::string_view line) {
  constexpr std::string_view kStart = R"({"id":"batch_req_)";
  // After a loss of power, a file can end in zeros.
  line = line.substr(0, line.find('\0'));
  return line.starts_with(kStart) || kStart.starts_with(line);
}

}  // namespace godwit::server::batch
