#include "server/openai/response_writer.hpp"

#include <fmt/core.h>

#include "server/openai/envelope.hpp"

namespace godwit::server::openai {
namespace {

JsonText write_usage(const Usage& usage) {
  return object({
      {"input_tokens", usage.prompt_tokens},
      {"input_tokens_details",
       object({{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}})},
      {"output_tokens", usage.generated_tokens},
      {"output_tokens_details", object({{"reasoning_tokens", usage.reasoning_tokens}})},
      {"total_tokens", usage.prompt_tokens + usage.generated_tokens},
  });
}

}  // namespace

ResponseWriter::ResponseWriter(ResponsePlan plan) : plan_(std::move(plan)) {
  result_.answers.resize(1);
}

std::vector<ItemId> ResponseWriter::output_items() const {
  std::vector<ItemId> items;
  if (!answer().reasoning.empty()) items.push_back({id_, Kind::Reasoning});
  if (!answer().text.empty() || answer().tool_calls.empty()) items.push_back({id_, Kind::Message});
  for (std::size_t i = 0; i < answer().tool_calls.size(); ++i)
    items.push_back({id_, Kind::Call, i});
  return items;
}

bool ResponseWriter::is_cut_short() const {
  return ended_ && result_.outcome.reason == FinishReason::Length;
}

Members ResponseWriter::names_of(const ToolCall& call) const {
  const auto found = plan_.namespaced.find(call.name);
  return found != plan_.namespaced.end() ? found->second : Members{{"name", call.name}};
}

JsonText ResponseWriter::log_probs(std::span<const ScoredToken> tokens) const {
  return plan_.token_format ? plan_.token_format->describe(tokens) : array({});
}

JsonText ResponseWriter::part(Kind kind, bool done) const {
  if (kind == Kind::Reasoning)
    return object({{"type", "reasoning_text"}, {"text", done ? answer().reasoning : ""}});
  return object({{"type", "output_text"},
                 {"text", done ? answer().text : ""},
                 {"annotations", array({})},
                 {"logprobs", done ? log_probs(answer().tokens) : array({})}});
}

JsonText ResponseWriter::item(const ItemId& id, bool done) const {
  const auto status = [done](bool whole) {
    return !done ? "in_progress" : whole ? "completed" : "incomplete";
  };
  const std::vector<ToolCall>& calls = answer().tool_calls;
  if (id.kind == Kind::Call) {
    const bool whole = id.call + 1 < calls.size() || (answer().end && answer().end->called_tool);
    return object({{"id", id.text()},
                   {"type", "function_call"},
                   {"call_id", id.call_id()},
                   {"arguments", done ? calls[id.call].arguments : ""},
                   {"status", status(whole)}})
        .with(names_of(calls[id.call]));
  }
  const JsonText content = done ? array({part(id.kind, true)}) : array({});
  if (id.kind == Kind::Reasoning) {
    return object(
        {{"id", id.text()}, {"type", "reasoning"}, {"summary", array({})}, {"content", content}});
  }
  return object({{"id", id.text()},
                 {"type", "message"},
                 {"role", "assistant"},
                 {"status", status(!is_cut_short() || !calls.empty())},
                 {"content", content}});
}

JsonText ResponseWriter::response(const char* status, const JsonText& error) const {
  Items output;
  if (ended_) {
    for (const ItemId& id : output_items()) output.push_back(item(id, true));
  }
  Members members{
      {"id", id_},
      {"object", "response"},
      {"created_at", created_},
      {"completed_at", ended_ && !is_cut_short() ? JsonText(unix_time()) : nullptr},
      {"status", status},
      {"error", error},
      {"incomplete_details", is_cut_short() ? object({{"reason", "max_output_tokens"}}) : nullptr},
      {"output", output},
      {"usage", ended_ ? write_usage(result_.outcome.usage) : nullptr},
  };
  members.insert(members.end(), plan_.settings.begin(), plan_.settings.end());
  return members;
}

JsonText ResponseWriter::complete() {
  JsonText body = response(is_cut_short() ? "incomplete" : "completed");
  if (plan_.store != nullptr) {
    plan_.record.body = body.text();
    ChatHistory& history = plan_.record.history;
    if (!answer().tool_calls.empty()) history.open_calls.clear();
    for (const ItemId& id : output_items()) {
      if (id.kind == Kind::Call) history.open_calls.push_back(id.call_id());
    }
    history.messages.push_back({Role::Assistant, answer().text, answer().tool_calls});
    plan_.store->add(plan_.tenant, id_, std::move(plan_.record));
  }
  return body;
}

JsonText ResponseWriter::whole(std::vector<Completed> completed) {
  plan_.record.state = completed.back().result.answers.front().end->state;
  result_ = std::move(completed.front().result);
  ended_ = true;
  return complete();
}

void ResponseWriter::add(std::size_t request, Event event, std::string& out) {
  if (const auto* ended = std::get_if<Ended>(&event); ended && ended->state)
    plan_.record.state = ended->state;
  if (request > 0) return;
  if (std::holds_alternative<Started>(event)) {
    for (const char* type : {"response.created", "response.in_progress"})
      send(type, {{"response", response("in_progress")}}, out);
  }
  result_.add(event);
  if (const auto* piece = std::get_if<Piece>(&event)) add_piece(*piece, out);
}

void ResponseWriter::add_piece(const Piece& piece, std::string& out) {
  if (!piece.reasoning.empty()) {
    move_to({id_, Kind::Reasoning}, out);
    send_in_item("response.reasoning_text.delta", {{"delta", piece.reasoning}}, out);
  }
  if (!piece.text.empty()) add_text(piece.text, out);
  if (!piece.tool_call.name.empty())
    move_to({id_, Kind::Call, answer().tool_calls.size() - 1}, out);
  if (piece.tool_call.arguments.empty()) return;
  send_in_item("response.function_call_arguments.delta", {{"delta", piece.tool_call.arguments}},
               out);
}

void ResponseWriter::add_text(const std::string& text, std::string& out) {
  move_to({id_, Kind::Message}, out);
  const JsonText scores = log_probs(std::span(answer().tokens).subspan(sent_tokens_));
  sent_tokens_ = answer().tokens.size();
  send_in_item("response.output_text.delta", {{"delta", text}, {"logprobs", scores}}, out);
}

void ResponseWriter::close_item(std::string& out) {
  if (!open_) return;
  if (open_->kind == Kind::Reasoning)
    send_in_item("response.reasoning_text.done", {{"text", answer().reasoning}}, out);
  if (open_->kind == Kind::Message) {
    send_in_item("response.output_text.done",
                 {{"text", answer().text}, {"logprobs", log_probs(answer().tokens)}}, out);
  }
  if (open_->kind == Kind::Call) {
    const ToolCall& call = answer().tool_calls[open_->call];
    send_in_item("response.function_call_arguments.done",
                 names_of(call) + Members{{"arguments", call.arguments}}, out);
  } else {
    send_in_item("response.content_part.done", {{"part", part(open_->kind, true)}}, out);
  }
  send("response.output_item.done", {{"output_index", output_index_}, {"item", item(*open_, true)}},
       out);
}

void ResponseWriter::move_to(const ItemId& next, std::string& out) {
  if (next == open_) return;
  close_item(out);
  open_ = next;
  send("response.output_item.added",
       {{"output_index", ++output_index_}, {"item", item(next, false)}}, out);
  if (next.kind != Kind::Call)
    send_in_item("response.content_part.added", {{"part", part(next.kind, false)}}, out);
}

void ResponseWriter::finish(std::string& out) {
  // The tokens that ended the reply have no text.
  if (plan_.token_format && answer().tool_calls.empty() && sent_tokens_ < answer().tokens.size())
    add_text("", out);
  ended_ = true;
  move_to(output_items().back(), out);
  close_item(out);
  send(is_cut_short() ? "response.incomplete" : "response.completed", {{"response", complete()}},
       out);
}

void ResponseWriter::fail(const http::Refusal& refusal, std::string& out) {
  const JsonText error = object({{"code", "server_error"}, {"message", refusal.what()}});
  send("response.failed", {{"response", response("failed", error)}}, out);
}

void ResponseWriter::send(const std::string& type, Members members, std::string& out) {
  members.insert(members.begin(), {{"type", type}, {"sequence_number", sequence_number_++}});
  out += fmt::format("event: {}\ndata: {}\n\n", type, JsonText(members).text());
}

void ResponseWriter::send_in_item(const std::string& type, Members members, std::string& out) {
  if (open_->kind != Kind::Call) members.emplace(members.begin(), "content_index", 0);
  members.insert(members.begin(), {{"item_id", open_->text()}, {"output_index", output_index_}});
  send(type, std::move(members), out);
}

}  // namespace godwit::server::openai
