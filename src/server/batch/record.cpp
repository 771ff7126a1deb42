#include "server/batch/record.hpp"

#include <nlohmann/json.hpp>

#include "server/openai/envelope.hpp"

namespace godwit::server::batch {
namespace {

using openai::JsonText;
using openai::object;

JsonText response(int status, std::string body) {
  return object({{"status_code", status},
                 {"request_id", openai::new_id("req_")},
                 {"body", JsonText::raw(std::move(body))}});
}

std::string record(const Entry& entry, const JsonText& setup, const JsonText& response,
                   const JsonText& error) {
  return object({{"id", openai::new_id("batch_req_")},
                 {"custom_id", entry.custom_id},
                 {"line", entry.line},
                 {"digest", openai::text_or_null(entry.digest)},
                 {"setup", setup},
                 {"response", response},
                 {"error", error}})
             .text() +
         '\n';
}

}  // namespace

std::string answer_record(const Entry& entry, const std::string& setup, std::string body) {
  return record(entry, setup, response(200, std::move(body)), nullptr);
}

std::string failure_record(const Entry& entry, const http::Refusal& refusal) {
  const char* kind = refusal.status() >= 500 ? "server_error" : "invalid_request";
  return record(entry, nullptr,
                entry.fault ? nullptr : response(refusal.status(), openai::explain(refusal)),
                object({{"code", refusal.code().empty() ? kind : refusal.code()},
                        {"message", refusal.what()}}));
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
