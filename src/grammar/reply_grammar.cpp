#include "grammar/reply_grammar.hpp"

#include <set>
#include <tuple>

#include "base/quote.hpp"
#include "grammar/json_schema.hpp"
#include "grammar/json_syntax.hpp"
#include "grammar/kbnf.hpp"
#include "grammar/regex.hpp"
#include "grammar/unicode_sets.hpp"

namespace godwit::grammar {
namespace {

using Lead = ReplyGrammar::Lead;

constexpr std::size_t kLongestToolName = 128;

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
  if (answer.kind == Grammar::Kind::JsonSchema)
    return compile_schema(answer.text, answer.strict, rules, memo);
  Scanner source(answer.text, "regex");
  return rules.share(rules.write(parse_regex(source, {}, rules.budget()), Writing::Utf8))->rule;
}

/// The texts that CallReader does not take for a call, and those that end with the tag of one.
std::pair<Expr, Expr> free_texts(Rules& rules) {
  Budget& budget = rules.budget();
  const Expr any = repeat(one_of(SymbolSet::characters()), 0);
  const Expr space = repeat(one_of(SymbolSet::of(kSpaceBytes)), 0);
  const SymbolSet trimmed = unicode_property("White_Space").value();
  const Expr opens =
      sequence({repeat(one_of(trimmed), 0), maybe(sequence({literal(kCallFence), space})),
                literal("{"), space, literal(kCallKey), any});
  const Expr tag = sequence({any, literal(kCallTag)});
  const Dfa text = complement(determinize(choice({opens, sequence({tag, any})}), budget));
  const Dfa preface =
      intersect(first_matches(tag, budget), complement(determinize(opens, budget)), budget);
  return {rules.write(text, Writing::Utf8), rules.write(preface, Writing::Utf8)};
}

/// The ways to write a reply's calls. It may end after any call's JSON, and must at a blank line.
std::vector<Expr> call_forms(const ReplyGrammar& reply, const Expr& object, const Expr& preface,
                             Rules& rules) {
  const RuleId calls = rules.declare();
  const Expr line_break = literal("\n");
  const auto closed_by = [&](const Expr& closing) {
    if (!reply.several_calls) return object;
    const Expr next = sequence({line_break, choice({line_break, call(calls)})});
    return rules.share(sequence({object, maybe(sequence({closing, maybe(next)}))}));
  };
  const Expr after_fence = closed_by(sequence({line_break, literal(kCallFenceEnd)}));
  const Expr after_tag =
      sequence({maybe(line_break), closed_by(sequence({maybe(line_break), literal(kCallTagEnd)}))});
  const Expr fenced = sequence({literal(kCallFence), line_break, after_fence});
  rules.define(calls, choice({fenced, sequence({literal(kCallTag), after_tag})}));
  if (!preface) return {call(calls)};
  return {fenced, object, sequence({preface, after_tag})};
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
    return compile_schema(tool.parameters, tool.strict, rules, memo, kObject);
  } catch (const Error& error) {
    fail(error.code(), "The tool {} cannot be used. {}", quote(tool.name), error.what());
  }
}

Network compile_with(const ReplyGrammar& reply, SchemaMemo& memo) {
  Rules rules;
  std::vector<Expr> options;
  std::optional<RuleId> answer;
  Expr preface;
  if (reply.allows_free_text()) {
    std::tie(options.emplace_back(), preface) = free_texts(rules);
  } else if (!reply.must_call) {
    answer = compile_answer(*reply.answer, rules, memo);
    const bool may_be_empty = reply.answer->kind == Grammar::Kind::Regex;
    options.push_back(may_be_empty ? call(*answer) : call_nonempty(*answer));
  }

  check_names(reply.tools);
  std::vector<RuleId> arguments;
  JsonSyntax json(rules);
  std::vector<Expr> objects;
  for (const Tool& tool : reply.tools) {
    arguments.push_back(compile_arguments(tool, rules, memo));
    const std::vector<JsonSyntax::Member> members = {{"name", json.string(exactly(tool.name))},
                                                     {"arguments", call(arguments.back())}};
    objects.push_back(json.object(members));
  }
  if (!objects.empty()) {
    for (Expr& form : call_forms(reply, rules.share(choice(std::move(objects))), preface, rules))
      options.push_back(std::move(form));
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

}  // namespace

Network compile_reply(const ReplyGrammar& reply) {
  SchemaMemo memo;
  try {
    return compile_with(reply, memo);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::InvalidArgument || !memo.can_simplify) throw;
  }
  memo = {.simplified = true};
  return compile_with(reply, memo);
}

}  // namespace godwit::grammar
