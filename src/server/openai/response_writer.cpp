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

ResponseWriter::ResponseWriter(ResponsePlan plan)
    : plan_(std::move(plan)),
      id_(new_id("resp_")),
      reasoning_id_(new_id("rs_")),
      message_id_(new_id("msg_")),
      call_item_id_(new_id("fc_")),
      created_(unix_time()) {
  result_.answers.resize(1);
}

bool ResponseWriter::is_cut_short() const {
  return ended_ && result_.outcome.reason == FinishReason::Length;
}

JsonText ResponseWriter::log_probs(std::span<const ScoredToken> tokens) const {
  return plan_.token_format ? plan_.token_format->describe(tokens) : array({});
}

JsonText ResponseWriter::part(Item kind, bool done) const {
  if (kind == Item::Reasoning)
    return object({{"type", "reasoning_text"}, {"text", done ? answer().reasoning : ""}});
  return object({{"type", "output_text"},
                 {"text", done ? answer().text : ""},
                 {"annotations", array({})},
                 {"logprobs", done ? log_probs(answer().tokens) : array({})}});
}

JsonText ResponseWriter::item(Item kind, bool done) const {
  if (kind == Item::Call) {
    const ToolCall& call = answer().tool_calls.back();
    return object({{"id", call_item_id_},
                   {"type", "function_call"},
                   {"call_id", tool_call_id_},
                   {"name", call.name},
                   {"arguments", done ? call.arguments : ""},
                   {"status", !done                       ? "in_progress"
                              : answer().end->called_tool ? "completed"
                                                          : "incomplete"}});
  }
  const JsonText content = done ? array({part(kind, true)}) : array({});
  if (kind == Item::Reasoning) {
    return object({{"id", reasoning_id_},
                   {"type", "reasoning"},
                   {"summary", array({})},
                   {"content", content}});
  }
  return object({{"id", message_id_},
                 {"type", "message"},
                 {"role", "assistant"},
                 {"status", !done            ? "in_progress"
                            : is_cut_short() ? "incomplete"
                                             : "completed"},
                 {"content", content}});
}

JsonText ResponseWriter::response(const char* status, const JsonText& error) const {
  Items output;
  if (ended_ && !answer().reasoning.empty()) output.push_back(item(Item::Reasoning, true));
  if (ended_) output.push_back(item(last_item(), true));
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
    if (last_item() == Item::Call) history.open_calls = {tool_call_id_};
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
    move_to(Item::Reasoning, out);
    send_in_part("response.reasoning_text.delta", {{"delta", piece.reasoning}}, out);
  }
  if (!piece.text.empty()) add_text(piece.text, out);
  if (!piece.tool_call.name.empty()) move_to(Item::Call, out);
  if (piece.tool_call.arguments.empty()) return;
  send("response.function_call_arguments.delta",
       {{"item_id", call_item_id_},
        {"output_index", output_index_},
        {"delta", piece.tool_call.arguments}},
       out);
}

void ResponseWriter::add_text(const std::string& text, std::string& out) {
  move_to(Item::Message, out);
  const JsonText scores = log_probs(std::span(answer().tokens).subspan(sent_tokens_));
  sent_tokens_ = answer().tokens.size();
  send_in_part("response.output_text.delta", {{"delta", text}, {"logprobs", scores}}, out);
}

void ResponseWriter::move_to(Item kind, std::string& out) {
  if (kind == open_) return;
  if (open_ == Item::Reasoning)
    send_in_part("response.reasoning_text.done", {{"text", answer().reasoning}}, out);
  if (open_ == Item::Message) {
    send_in_part("response.output_text.done",
                 {{"text", answer().text}, {"logprobs", log_probs(answer().tokens)}}, out);
  }
  if (open_ == Item::Call) {
    send("response.function_call_arguments.done",
         {{"item_id", call_item_id_},
          {"output_index", output_index_},
          {"name", answer().tool_calls.back().name},
          {"arguments", answer().tool_calls.back().arguments}},
         out);
  } else if (open_ != Item::None) {
    send_in_part("response.content_part.done", {{"part", part(open_, true)}}, out);
  }
  if (open_ != Item::None) {
    send("response.output_item.done",
         {{"output_index", output_index_}, {"item", item(open_, true)}}, out);
  }
  open_ = kind;
  if (open_ == Item::None) return;
  send("response.output_item.added",
       {{"output_index", ++output_index_}, {"item", item(open_, false)}}, out);
  if (open_ != Item::Call)
    send_in_part("response.content_part.added", {{"part", part(open_, false)}}, out);
}

void ResponseWriter::finish(std::string& out) {
  // The tokens that ended the reply have no text.
  if (plan_.token_format && last_item() == Item::Message && sent_tokens_ < answer().tokens.size())
    add_text("", out);
  ended_ = true;
  move_to(last_item(), out);
  move_to(Item::None, out);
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

void ResponseWriter::send_in_part(const std::string& type, Members members, std::string& out) {
  members.insert(members.begin(),
                 {{"item_id", open_ == Item::Reasoning ? reasoning_id_ : message_id_},
                  {"output_index", output_index_},
                  {"content_index", 0}});
  send(type, std::move(members), out);
}

}  // namespace godwit::server::openai
