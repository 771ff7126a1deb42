#include "answers.hpp"

namespace godwit::grammar {
namespace {

void expect_kbnf(const std::string& text, const Texts& complete,
                 const std::vector<std::pair<std::string, std::string>>& others = {}) {
  const Grammar grammar = Grammar::kbnf(text);
  for (const std::string& each : complete)
    EXPECT_EQ(outcome(grammar, each), "complete") << text << each;
  for (const auto& [each, result] : others)
    EXPECT_EQ(outcome(grammar, each), result) << text << each;
}

void expect_regex(const std::string& regex, const Texts& matches, const Texts& others) {
  expect_language(Grammar::regex(regex), matches, others);
}

TEST(Kbnf, FollowsTheExamplesOfTheLanguage) {
  expect_kbnf(R"(start ::= "yes" | "no";)", {"yes", "no"},
              {{"Yes", "refused at 0"}, {"ye", "unfinished"}});
  expect_kbnf(R"(start ::= "a" "b" | "c" "d";)", {"ab", "cd"},
              {{"ad", "refused at 1"}, {"acd", "refused at 1"}});
  expect_kbnf(R"(start ::= "ok" | "okay";)", {"ok"}, {{"okay", "ended at 2"}});
  expect_kbnf(R"(start ::= #"[0-9]+";)", {"4"}, {{"42", "ended at 1"}});
  expect_kbnf(R"(start ::= #"[0-9]+" "\n";)", {"42\n"},
              {{"\n", "refused at 0"}, {"4a", "refused at 1"}});
  expect_kbnf(R"(start ::= "[" [n {"," n}] "]"; n ::= #"0|[1-9][0-9]*";)", {"[]", "[7,10]"},
              {{"[07]", "refused at 2"}, {"[1,]", "refused at 3"}, {"[1, 2]", "refused at 3"}});
  expect_kbnf(R"k(start ::= p "."; p ::= ("(" p ")")*;)k", {".", "(())()."},
              {{"(().", "refused at 3"}, {"())", "refused at 2"}});
  expect_kbnf(R"(start ::= s ";"; s ::= s "+1" | "1";)", {"1;", "1+1+1;"},
              {{"1+;", "refused at 2"}, {"+1;", "refused at 0"}});
  expect_kbnf(R"(start ::= #"[a-z]*x" "!";)", {"ax!", "axbx!"}, {{"ab!", "refused at 2"}});
  expect_kbnf(R"(start ::= #e"[a-z]*x" "!";)", {"ax!"}, {{"axbx!", "refused at 2"}});
  expect_kbnf(R"(start ::= "<" #ex"ab" ">";)", {"<a>", "<ba>"},
              {{"<cab>", "refused at 3"}, {"<>", "unfinished"}});
  expect_kbnf(R"(start ::= "<" #substrs"lemon" ">";)", {"<emo>", "<>", "<lemon>"},
              {{"<lm>", "refused at 2"}});
  expect_kbnf(R"(start ::= "{\"n\":" #"-?[0-9]{1,3}" "}";)", {R"({"n":-12})"},
              {{R"({"n": 1})", "refused at 5"}, {R"({"n":1234})", "refused at 8"}});
  expect_kbnf(R"(start ::= "a"*;)", {"a"}, {{"b", "refused at 0"}, {"", "unfinished"}});
  expect_kbnf(R"(start ::= "x"; start ::= 'y' "\u{7A}";)", {"x", "yz"},
              {{"xz", "ended at 1"}, {"z", "refused at 0"}});
}

TEST(Kbnf, TakesEverySpelling) {
  expect_kbnf("(* a *) start = 'a' , (* b *) _B1+ ; _B1 ::= \"b\nc\" ; (* c *)", {"ab\nc"});
  expect_kbnf(R"k(start ::= ("a" | ")") ["]"] {"}"} ".";)k", {"a.", ")]}}."});
  expect_kbnf(R"(start ::= "\n\r\t\b\f\v\\\"\'\/\xe9\u00e9\u{1F986}\101\7\477";)",
              {"\n\r\t\b\f\v\\\"'/éé🦆A\a'7"});
  expect_kbnf(R"(start ::= #'\\d' #e'b+' #substrs'aab' #ex'\\.' ".";)", {"1babc.", "٣b\xFF."});
  expect_kbnf(R"(start ::= #"[\\w&&[^a-c]--x]" #"." ;)", {"é龘", "d\r"},
              {{"a", "refused at 0"},
               {"x", "refused at 0"},
               {"d\n", "refused at 1"},
               {"d\xFF", "refused at 1"}});
}

TEST(Kbnf, StartsAtTheRuleThatIsNamed) {
  Grammar grammar = Grammar::kbnf(R"(start ::= "a"; root ::= "b";)");
  EXPECT_EQ(outcome(grammar, "a"), "complete");
  grammar.start = "root";
  expect_language(grammar, {"b"}, {"a"});
}

TEST(Kbnf, TakesAnyContextFreeGrammar) {
  expect_kbnf(R"(start ::= e "."; e ::= e e | e | "a" | "";)", {".", times(40, "a") + "."});
  expect_kbnf(R"(start ::= p "."; p ::= "a" p "a" | "b" p "b" | "";)", {"abba.", "aabbaa."},
              {{"abab.", "refused at 4"}});
  expect_kbnf(R"(start ::= a; a ::= "x" b; b ::= a | "y";)", {times(5000, "x") + "y"});
  expect_kbnf(R"k(start ::= "(" start ")" | "x";)k", {times(5000, "(") + "x" + times(5000, ")")});
  // No text that begins with "b" could be finished.
  expect_kbnf(R"(start ::= "a" | "b" never; never ::= "c" never;)", {"a"}, {{"b", "refused at 0"}});
}

TEST(Kbnf, SaysWhereAndWhyItDoesNotCompile) {
  const auto fault = [](const char* text, std::string_view place, std::string_view cause) {
    expect_fault(Grammar::kbnf(text), {place, cause});
  };
  fault(R"(start ::= "a")", "line 1, column 14", "expected ';'");
  fault(R"(root ::= "a";)", "line 1", R"(no rule is named "start")");
  fault("start ::= 'é'\n  'é' b;", "line 2, column 7", R"(no rule is named "b")");
  fault(R"(start ::= "";)", "", "only the empty text");
  fault(R"(start ::= "a" start;)", "", "yields no text");
  fault(R"(start ::= "a" | ;)", "column 17", "expected a name");
  fault(R"(start ::= [a-z];)", "column 13", "expected ']'");
  fault(R"(start ::= #"(?=a)a";)", "column 13", "look-arounds");
  fault(R"(start ::= #"\d";)", "column 13", "not an escape");
  fault(R"(start ::= #"\\d\\d[";)", "column 20", "expected ']'");
  fault(R"(start ::= "a"*?;)", "column 15", "expected ';'");
  fault(R"(start ::= "\ud800";)", "column 14", "not a character");
  fault(R"(start ::= "\u12)", "column 14", "4 hex digits");
  fault(R"(start ::= "a;)", "column 11", "never closed");
  fault("start ::= 'a'; (* ", "column 16", "never closed");
  fault("start ::= '\xFF';", "column 12", "UTF-8");
  fault("", "line 1, column 1", "the name of a rule");
}

TEST(Kbnf, RefusesWhatPassesALimit) {
  expect_fault(Grammar::kbnf("start ::= " + times(1000, "(")), {"nesting", "128"});
  expect_fault(Grammar::regex(times(1000, "(")), {"nesting", "128"});
  expect_fault(Grammar::regex("a" + times(1000, "{2}")), {"nesting", "128"});
  expect_fault(Grammar::kbnf(times(kMostSourceBytes + 1, " ")), {"1048577 bytes", "1048576"});
  expect_fault(Grammar::kbnf(R"(start ::= #e"[ab]*a[ab]{30}c";)"), {"the limit"});
  expect_fault(Grammar::kbnf(R"(start ::= #e"((a{999}){999}){999}";)"), {"steps to compile"});
  expect_fault(Grammar::kbnf("start ::= #substrs'" + times(kMostStates, "a") + "';"),
               {"100000 states"});
}

TEST(Regex, LetsTheModelChooseWhereToEnd) {
  const Grammar grammar = Grammar::regex(R"(\d{2,3})");
  EXPECT_EQ(outcome(grammar, "1"), "unfinished");
  EXPECT_EQ(outcome(grammar, "12"), "may end");
  EXPECT_EQ(outcome(grammar, "123"), "complete");
  EXPECT_EQ(outcome(Grammar::regex("a*"), ""), "may end");
}

TEST(Regex, HasTheUsualSyntax) {
  expect_regex("^(?:ab|c)+?d?$", {"ab", "cabd"}, {"", "a", "d"});
  expect_regex("(?P<x>a){2}(?<y>b){2,}c{,1}", {"aabb", "aabbbbc"}, {"abb", "aab", "aabbcc"});
  expect_regex("(a?b?){3}c",
               {"c",
                "ababab"
                "c",
                "bbac"},
               {"aaaac"});
  expect_regex("(?i)é[k-l](?-i:x)", {"ÉKx", "é\u212Ax"}, {"ékX"});
  expect_regex("a(?s:.).", {"a\n🦆"}, {"ab\n"});
  expect_regex("(?x) a \\  b # a comment\n c", {"a bc"}, {"abc"});
  expect_regex(R"([]a-][^]a][[:upper:]\d-])", {"]b-", "-é7", "a[Z"}, {"b", "a]7", "abc"});
  expect_regex(R"(\x41\u00e9\u{1F986}\t\.{"})", {"Aé🦆\t.{\"}"}, {});
  expect_regex(R"(\p{Han}\pL\P{Lu}\p{Uppercase_Letter}\p{sc=Greek})", {"龘éaÉλ"},
               {"aéaÉλ", "龘éAÉλ", "、éaÉλ"});
  // These would need a deterministic automaton of a billion states.
  expect_regex("[ab]*a[ab]{30}", {"ba" + times(30, "b")}, {times(32, "b")});
  EXPECT_EQ(outcome(Grammar::regex("a{1000000000}"), "aaa"), "unfinished");
}

TEST(Regex, ClassesHoldWhatEveryDialectAgreesOn) {
  expect_regex(R"(\d\w\s)", {"1_ "}, {"٣a ", "1é ", "1a\u00A0"});
  expect_regex(R"(\D[^\w]\S)", {"a-a", "é—é"}, {"٣-a", "aéa", "a-\u00A0"});
  expect_regex(R"((?u)\d\w\s)", {"٣é\u00A0"}, {});
}

TEST(Regex, SaysWhereAndWhyItDoesNotCompile) {
  const auto fault = [](const char* text, std::string_view place, std::string_view cause) {
    expect_fault(Grammar::regex(text), {"In the regex", place, cause});
  };
  fault("a(b", "column 2", "never closed");
  fault("ab)", "column 3", "closes no group");
  fault("a|*", "column 3", "nothing to repeat");
  fault("a{3,2}", "column 2", "above the second");
  fault("a{99999999999}", "column 3", "too large");
  fault("[z-a]", "column 2", "ends before it begins");
  fault(R"((a)\1)", "column 4", "back-references");
  fault(R"(a\b)", "column 2", "word boundaries");
  fault("a(?<!b)", "column 2", "look-arounds");
  fault(R"(\p{Nothing})", "column 1", "no Unicode property");
  fault("a^b", "column 2", "only at the start");
  fault("(a$)+", "column 3", "only at the end");
  fault("(?m)^a", "column 3", "flags");
  fault("a\\", "column 3", "the end");
}

}  // namespace
}  // namespace godwit::grammar
