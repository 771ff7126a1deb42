#pragma once

#include <memory>
#include <string>
#include <utility>

#include "godwit/constraint.hpp"
#include "godwit/export.h"

namespace godwit {

class Model;
struct Request;

/// A grammar for structured output. docs/grammars.md describes each language.
struct Grammar {
  enum class Kind { Kbnf, Regex, JsonSchema };

  Kind kind = Kind::Kbnf;
  std::string text;
  std::string start = "start";  ///< The rule at which KBNF begins.
  /// Whether the compiled grammar and its masks are kept, for later tokens and other requests.
  bool cache = true;
  /// Whether a schema that cannot be enforced in full is refused. If not, the rest is enforced.
  bool strict = true;

  static Grammar kbnf(std::string text) { return {Kind::Kbnf, std::move(text)}; }
  static Grammar regex(std::string text) { return {Kind::Regex, std::move(text)}; }
  static Grammar json_schema(std::string text) { return {Kind::JsonSchema, std::move(text)}; }
  static Grammar json_object() { return json_schema(R"({"type":"object"})"); }
};

/// Constrains the request's answers to the grammar. Set the prompt first: in a chat with a
/// reasoning model, the grammar begins after the reasoning. In a chat with tools, the reply is
/// either calls or an answer, and the grammar must be a JSON Schema.
///
/// Throws InvalidArgument with the place and the cause of a fault, and Unsupported for a keyword of
/// a strict schema that would not be enforced.
GODWIT_API void constrain(Request& request, const Model& model, const Grammar& grammar);

/// A constraint on all generated text, from the first byte. It throws as constrain() does.
GODWIT_API std::shared_ptr<const Constraint> make_constraint(const Model& model,
                                                             const Grammar& grammar);

}  // namespace godwit
