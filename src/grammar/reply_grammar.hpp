#pragma once

#include <optional>
#include <vector>

#include "godwit/grammar.hpp"
#include "grammar/network.hpp"
#include "text/tool_calls.hpp"

namespace godwit::grammar {

/// The grammar of a whole reply: the rest of any tag that the prompt opened, and then an answer or
/// tool calls. Calls may follow free text.
struct ReplyGrammar {
  enum class Lead {
    None,
    Name,        ///< It has just been given the turn.
    ClosingTag,  ///< It finishes "</think".
    Reasoning,   ///< It finishes "<think", and reasons freely up to "</think>".
  };

  Lead lead = Lead::None;
  /// Unset for any text that does not open a call.
  std::optional<Grammar> answer;
  std::vector<Tool> tools;
  bool must_call = false;
  bool several_calls = true;

  [[nodiscard]] bool allows_free_text() const { return !answer && !must_call; }
  /// Whether white space around the answer is insignificant. If so, the model may write its usual
  /// white space after the lead, and the reply must be trimmed.
  [[nodiscard]] bool is_padded() const {
    return lead != Lead::None && (!answer || answer->kind == Grammar::Kind::JsonSchema);
  }
};

/// Throws as constrain() does.
Network compile_reply(const ReplyGrammar& reply);

}  // namespace godwit::grammar
