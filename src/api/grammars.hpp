#pragma once

#include "godwit/grammar.hpp"
#include "grammar/reply_grammar.hpp"

namespace godwit {

/// As the public constrain(), for a reply that may call tools. Its lead is set from the prompt.
void constrain(Request& request, const Model& model, grammar::ReplyGrammar reply);

}  // namespace godwit
