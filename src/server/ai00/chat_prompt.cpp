#include "server/ai00/chat_prompt.hpp"

#include <array>
#include <utility>

#include <fmt/format.h>

#include "base/ascii.hpp"
#include "server/http/message.hpp"
#include "text/message_text.hpp"
#include "text/stop_set.hpp"
#include "text/unicode.hpp"

namespace godwit::server::ai00 {
namespace {

/// In the order of Role.
using Names = std::array<std::string, 4>;

Role role_of(const std::string& word, const Field& field) {
  const std::string lower = lower_case(word);
  if (lower == "system") return Role::System;
  if (lower == "user") return Role::User;
  if (lower == "assistant") return Role::Assistant;
  if (lower == "observation" || lower == "tool") return Role::Tool;
  field.refuse("must name one of the roles System, User, Assistant and Observation");
}

std::string& name_of(Role role, Names& names) { return names[static_cast<std::size_t>(role)]; }

/// Builds strings, and refuses any that grows beyond `most_bytes`.
struct Writer {
  std::size_t most_bytes;

  void append(std::string& text, std::string_view more) const {
    if (text.size() + more.size() > most_bytes) {
      throw http::Refusal(
          400, fmt::format("the messages make a prompt of more than {} bytes.", most_bytes));
    }
    text += more;
  }

  [[nodiscard]] std::string fill(std::string_view form, std::string_view slot,
                                 std::string_view value) const {
    std::string text;
    for (std::size_t at = 0; (at = form.find(slot)) != std::string_view::npos;) {
      append(text, form.substr(0, at));
      append(text, value);
      form.remove_prefix(at + slot.size());
    }
    append(text, form);
    return text;
  }
};

/// The strings that open a turn: the separator, then a record up to its {content}.
StopSet turn_openings(const Names& records, const std::string& separator) {
  std::vector<std::string> openings;
  for (const std::string& record : records) {
    const std::size_t slot = record.find("{content}");
    const std::string_view head = trim_end(std::string_view(record).substr(0, slot));
    if (slot != std::string::npos && !head.empty())
      openings.push_back(separator + std::string(head));
  }
  return StopSet(std::move(openings));
}

/// Keeps a message from forging a turn, by quoting each turn opening in it. Removing blank lines is
/// not enough, since a template can have any separator.
std::string without_openings(std::string_view text, const StopSet& openings,
                             std::size_t separator_bytes) {
  std::string quoted;
  StopSet::Position position = 0;
  for (const char byte : text) {
    quoted += byte;
    position = openings.next(position, byte);
    if (const std::string* opening = openings.match(position)) {
      quoted.insert(quoted.size() - opening->size() + separator_bytes, 1, '"');
      quoted += '"';
      position = 0;
    }
  }
  return quoted;
}

}  // namespace

Conversation read_conversation(const Field& body, std::size_t most_bytes) {
  static constexpr std::size_t kMostFormBytes = 4096;  // Each message costs a pass over the forms.
  const auto short_text = [](const Field& field) {
    if (field.string().size() > kMostFormBytes)
      field.refuse(fmt::format("may have at most {} bytes", kMostFormBytes));
    return field.string();
  };
  Names names{"System", "User", "Assistant", "Observation"};
  for (const auto& [word, name] : body["names"].members()) {
    const std::string text = short_text(name);
    if (single_paragraph(text) != trim_end(trim_start(text)))
      name.refuse("may not hold a blank line, which would open a turn");
    name_of(role_of(word, name), names) = text;
  }
  const Field form = body["template"];
  const std::string record = form ? short_text(form["record"]) : "{role}: {content}";
  const std::string prefix = form ? short_text(form["prefix"]) : "{assistant}:";
  const std::string separator = form ? short_text(form["sep"]) : "\n\n";

  const Writer writer{most_bytes};
  Names records;
  for (std::size_t role = 0; role < names.size(); ++role) {
    records[role] = writer.fill(record, "{role}", names[role]);
    // A name can itself consist of {content} slots, which take time even if the content is empty.
    if (records[role].size() > 2 * kMostFormBytes) {
      form["record"].refuse(
          fmt::format("may have at most {} bytes with a name filled in", 2 * kMostFormBytes));
    }
  }

  const StopSet openings = turn_openings(records, separator);
  Conversation conversation;
  auto& [text, boundaries] = conversation.prompt;
  bool has_replied = false;
  const std::vector<Field> messages = body["messages"].list();
  for (const Field& message : messages) {
    const Role role = role_of(message["role"].string(), message["role"]);
    const std::string& content = message["content"].string();
    std::string said = single_paragraph(content);
    if (role == Role::User || role == Role::Tool) said = without_tool_results(said);
    said = without_openings(said, openings, separator.size());
    writer.append(text, writer.fill(name_of(role, records), "{content}", said));
    writer.append(text, separator);
    if (text.size() > (boundaries.empty() ? 0 : boundaries.back()))
      boundaries.push_back(text.size());
    if (role != Role::Assistant) continue;
    if (std::exchange(has_replied, true)) writer.append(conversation.replies, separator);
    writer.append(conversation.replies, content);
  }
  if (messages.empty()) text = separator;
  writer.append(text,
                writer.fill(writer.fill(prefix, "{assistant}", name_of(Role::Assistant, names)),
                            "{user}", name_of(Role::User, names)));
  return conversation;
}

}  // namespace godwit::server::ai00
