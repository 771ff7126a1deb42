#include "server/core/response_archive.hpp"

#include "api/roles.hpp"
#include "server/core/json_text.hpp"

namespace godwit::server {
namespace {

constexpr int kHistoryDepth = 8;

JsonText write_message(const Message& message) {
  Items calls;
  for (const ToolCall& call : message.tool_calls)
    calls.push_back(object({{"name", call.name}, {"arguments", call.arguments}}));
  return object(
      {{"role", role_name(message.role)}, {"content", message.content}, {"tool_calls", calls}});
}

Message read_message(const Field& field) {
  Message message{role_named(field["role"].string()), field["content"].string()};
  for (const Field& call : field["tool_calls"].items())
    message.tool_calls.push_back({call["name"].string(), call["arguments"].string()});
  return message;
}

/// All but the reply, which is apart so that an item's reference need not read the rest.
std::string write_history(const ChatHistory& history) {
  Items messages;
  for (const Message& message : std::span(history.messages).first(history.messages.size() - 1))
    messages.push_back(write_message(message));
  return object({{"messages", messages},
                 {"open_calls", Items(history.open_calls.begin(), history.open_calls.end())}})
      .text();
}

Message read_reply(std::string_view text) {
  return read_message(Document(text, kHistoryDepth, "the stored reply").root());
}

ChatHistory read_history(std::string_view text) {
  const Document document(text, kHistoryDepth, "the stored conversation");
  ChatHistory history;
  for (const Field& item : document.root()["messages"].items())
    history.messages.push_back(read_message(item));
  for (const Field& id : document.root()["open_calls"].items())
    history.open_calls.push_back(id.string());
  return history;
}

}  // namespace

void ResponseArchive::add(const std::string& tenant, const std::string& id,
                          const StoredResponse& response) const {
  const std::string history = write_history(response.history);
  const std::string reply = write_message(response.history.messages.back()).text();
  const std::int64_t bytes = std::ssize(reply) + std::ssize(response.body) + std::ssize(history);
  if (std::cmp_greater(bytes, most_bytes_)) return;
  database_.write([&](const Database::Transaction& records) {
    records.run("INSERT INTO responses VALUES (?, ?, ?, ?, ?, ?)",
                {tenant, id, bytes, reply, response.body, history});
    while (
        std::cmp_greater(records.integer("SELECT sum(bytes) FROM response_totals"), most_bytes_)) {
      records.run(
          "DELETE FROM responses WHERE rowid = (SELECT min(rowid) FROM responses WHERE tenant = "
          "(SELECT tenant FROM response_totals ORDER BY bytes DESC LIMIT 1))");
      if (records.integer("SELECT changes()") == 0) break;
    }
  });
}

std::optional<StoredResponse> ResponseArchive::find(const std::string& tenant,
                                                    const std::string& id) const {
  std::optional<StoredResponse> response;
  database_.read("SELECT body, history, reply FROM responses WHERE tenant = ? AND id = ?",
                 {tenant, id}, [&](const Database::Row& row) {
                   response = {row.text(0), read_history(row.text(1))};
                   response->history.messages.push_back(read_reply(row.text(2)));
                 });
  return response;
}

std::optional<Message> ResponseArchive::find_reply(const std::string& tenant,
                                                   const std::string& id) const {
  std::optional<Message> reply;
  database_.read("SELECT reply FROM responses WHERE tenant = ? AND id = ?", {tenant, id},
                 [&](const Database::Row& row) { reply = read_reply(row.text(0)); });
  return reply;
}

bool ResponseArchive::remove(const std::string& tenant, const std::string& id) const {
  bool known = false;
  database_.write([&](const Database::Transaction& records) {
    records.run("DELETE FROM responses WHERE tenant = ? AND id = ?", {tenant, id});
    known = records.integer("SELECT changes()") > 0;
  });
  return known;
}

}  // namespace godwit::server
