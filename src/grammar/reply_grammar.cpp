#include "grammar/reply_grammar.hpp"

#include <set>

#include "base/quote.hpp"
#include "grammar/json_schema.hpp"
#include "grammar/json_syntax.hpp"
#include "grammar/kbnf.hpp"
#include "grammar/regex.hpp"
#include "grammar/unicode_sets.hpp"

namespace godwit::grammar {
namespace {

using Lead = ReplyGrammar::Lead;

constexpr std::size_t kLongestToolName = 64;

/// It is part of the grammar, so a token may straddle the end of the reasoning.
Expr lead_in(const ReplyGrammar& reply, Rules& rules) {
  Expr gap = repeat(one_of(SymbolSet::of(" \n")), 0, reply.is_padded() ? 2 : 0);
  switch (reply.lead) {
    case Lead::None:
    case Lead::Name: return gap;
    case Lead::ClosingTag: return sequence({literal(">"), gap});
    case Lead::Reasoning: break;
  }
  const Expr thoughts = sequence({repeat(one_of(SymbolSet::bytes()), 0), literal("</think>")});
  return sequence(
      {literal(">"), rules.write(first_matches(thoughts, rules.budget()), Writing::Bytes), gap});
}

RuleId compile_answer(const Grammar& answer, Rules& rules, SchemaMemo& memo) {
  if (answer.kind == Grammar::Kind::Kbnf) return parse_kbnf(answer.text, answer.start, rules);
  if (answer.kind == Grammar::Kind::JsonSchema) return compile_schema(answer.text, rules, memo);
  Scanner source(answer.text, "regex");
  return rules.share(rules.write(parse_regex(source, {}, rules.budget()), Writing::Utf8))->rule;
}

/// Every text that CallReader does not take for a call.
Expr free_text(Rules& rules) {
  const Expr space = repeat(one_of(SymbolSet::of(kSpaceBytes)), 0);
  const SymbolSet trimmed = unicode_property("White_Space").value();
  const Expr calls = sequence({repeat(one_of(trimmed), 0),
                               maybe(sequence({literal(kCallFence), space})), literal("{"), space,
                               literal(kCallKey), repeat(one_of(SymbolSet::characters()), 0)});
  return rules.write(complement(determinize(calls, rules.budget())), Writing::Utf8);
}

void check_names(std::span<const Tool> tools) {
  const std::string allowed = std::string(kWordBytes) + "-.";
  std::set<std::string_view> names;
  for (const Tool& tool : tools) {
    if (tool.name.empty() || tool.name.size() > kLongestToolName ||
        tool.name.find_first_not_of(allowed) != std::string::npos) {
      fail(ErrorCode::InvalidArgument,
           "A tool is named {}. Use 1 to {} letters, digits, underscores, hyphens and dots.",
           quote(tool.name), kLongestToolName);
    }
    if (!names.insert(tool.name).second) {
      fail(ErrorCode::InvalidArgument, "Two tools are named {}.", quote(tool.name));
    }
  }
}

RuleId compile_arguments(const Tool& tool, Rules& rules, SchemaMemo& memo) {
  try {
    return compile_schema(tool.parameters, rules, memo, kObject);
  } catch (const Error& error) {
    fail(error.code(), "The tool {} cannot be used. {}", quote(tool.name), error.what());
  }
}

}  // namespace

Network compile_reply(const ReplyGrammar& reply) {
  Rules rules;
  SchemaMemo memo;
  std::vector<Expr> options;
  std::optional<RuleId> answer;
  if (reply.allows_free_text()) {
    options.push_back(free_text(rules));
  } else if (!reply.must_call) {
    answer = compile_answer(*reply.answer, rules, memo);
    const bool may_be_empty = reply.answer->kind == Grammar::Kind::Regex;
    options.push_back(may_be_empty ? call(*answer) : call_nonempty(*answer));
  }

  check_names(reply.tools);
  std::vector<RuleId> arguments;
  JsonSyntax json(rules);
  const Expr fence = sequence({literal(kCallFence), literal("\n")});
  for (const Tool& tool : reply.tools) {
    arguments.push_back(compile_arguments(tool, rules, memo));
    const std::vector<JsonSyntax::Member> members = {{"name", json.string(exactly(tool.name))},
                                                     {"arguments", call(arguments.back())}};
    options.push_back(sequence({reply.needs_fence() ? fence : maybe(fence), json.object(members)}));
  }

  const Expr sentence = sequence({lead_in(reply, rules), choice(std::move(options))});
  Network network = compile_network(std::move(rules), sentence);
  if (answer && !network.has_bytes(*answer)) {
    const bool is_schema = reply.answer->kind == Grammar::Kind::JsonSchema;
    fail(ErrorCode::InvalidArgument, "{}",
         is_schema                   ? "No value meets the schema."
         : network.has_text(*answer) ? "The grammar yields only the empty text."
                                     : "The grammar yields no text: no way through it ever ends.");
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (network.has_text(arguments[i])) continue;
    fail(ErrorCode::InvalidArgument, "The tool {} cannot be used. No object meets its schema.",
         quote(reply.tools[i].name));
  }
  return network;
}

}  // namespace godwit::grammar
