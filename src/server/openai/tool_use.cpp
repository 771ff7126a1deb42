#include "server/openai/tool_use.hpp"

#include "server/openai/envelope.hpp"

namespace godwit::server::openai {

ToolUse::Piece ToolUse::push(const std::string& text) {
  if (!reader_) return {.text = text};
  Piece piece = reader_->push(text);
  if (!piece.name.empty()) {
    id_ = new_id("call_");
    name_ = piece.name;
  }
  arguments_ += piece.arguments;
  return piece;
}

std::string ToolUse::finish() { return reader_ ? reader_->finish().text : ""; }

std::string ToolUse::take_all(const std::string& text) {
  const std::string passed = push(text).text;
  return passed + finish();
}

const char* ToolUse::finish_reason(FinishReason reason) const {
  return complete() ? "tool_calls" : name_of(reason);
}

JsonText ToolUse::calls() const {
  return array({object({{"id", id_},
                        {"type", "function"},
                        {"function", object({{"name", name_}, {"arguments", arguments_}})}})});
}

JsonText ToolUse::calls(const Piece& piece) const {
  Members call{{"index", 0}};
  Members function;
  if (!piece.name.empty()) {
    call.insert(call.end(), {{"id", id_}, {"type", "function"}});
    function.emplace_back("name", name_);
  }
  function.emplace_back("arguments", piece.arguments);
  call.emplace_back("function", function);
  return array({call});
}

std::string read_call(const Field& function) {
  const Field arguments = function["arguments"];
  // Some clients send back the object that they parsed.
  const std::string text =
      arguments.is_object() ? JsonText::of(arguments.json()).text() : arguments.string_or("");
  return grammar::write_call(function["name"].string(), text.empty() ? "{}" : text);
}

}  // namespace godwit::server::openai
