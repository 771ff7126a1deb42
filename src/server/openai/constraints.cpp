#include "server/openai/constraints.hpp"

#include "server/openai/fields.hpp"

namespace godwit::server::openai {
namespace {

constexpr std::string_view kNoTools = ": this server makes no tool calls";

}  // namespace

void read_constraints(const Field& body, const Field& format) {
  refuse_given(body["grammar"], ": this server writes only free text");
  if (format && format["type"].string() != "text")
    refuse_given(format, ", but for the type \"text\": this server writes only free text");
  for (const char* name : {"tools", "functions"}) refuse_given(body[name], kNoTools);
  for (const char* name : {"tool_choice", "function_call"}) {
    const Field choice = body[name];
    if (!choice.is_string() || (choice.string() != "none" && choice.string() != "auto"))
      refuse_given(choice, kNoTools);
  }
}

void read_tool_use(const Field& message) {
  for (const char* name : {"tool_calls", "function_call", "tool_call_id", "call_id"})
    refuse_given(message[name], kNoTools);
}

}  // namespace godwit::server::openai
