#include <nlohmann/json.hpp>

#include "base/file_source.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/property.hpp"
#include "support/sources.hpp"
#include "text/tokenizer.hpp"

namespace godwit {
namespace {
using Json = nlohmann::json;
using Tokens = std::vector<TokenId>;

std::string sample(const std::string& name) {
  return test::read_file(test::source_path("tests/text/data/" + name));
}

std::shared_ptr<const Tokenizer> load(std::string_view text) {
  return load_tokenizer(*test::source_of(text));
}

/// The sample tokenizer, with the value at a JSON pointer replaced.
std::shared_ptr<const Tokenizer> load_with(const std::string& pointer, const char* value) {
  Json file = Json::parse(sample("tokenizer.json"));
  file[Json::json_pointer(pointer)] = Json::parse(value);
  return load(file.dump());
}

std::string repeated(std::string_view text, int count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

TEST(Bpe, MatchesHuggingFaceWithEitherFormOfMerges) {
  Json old_form = Json::parse(sample("tokenizer.json"));
  for (Json& merge : old_form["model"]["merges"]) {
    merge = merge.at(0).get<std::string>() + " " + merge.at(1).get<std::string>();
  }
  const Json cases = Json::parse(sample("encodings.json"));
  ASSERT_EQ(cases.size(), 60);
  for (const auto& tokenizer : {load(sample("tokenizer.json")), load(old_form.dump(2))}) {
    EXPECT_EQ(tokenizer->size(), 453);
    EXPECT_EQ(tokenizer->end_of_text(), 0);
    for (const Json& example : cases) {
      const auto text = example.at("text").get<std::string>();
      EXPECT_EQ(tokenizer->encode(text), example.at("ids").get<Tokens>()) << text;
    }
  }
}

TEST(Bpe, MatchesHuggingFaceOnGptNeoX) {
  REQUIRE_FIXTURES();
  const auto tokenizer =
      load_tokenizer(*file_source(test::fixture_path("tokenizer/20B_tokenizer.json")));
  EXPECT_EQ(tokenizer->size(), 50277);
  int checked = 0;
  for (const Json& example :
       Json::parse(test::read_file(test::fixture_path("tokenizer/encodings.json")))) {
    if (example.at("neox").is_null()) continue;
    const auto text = example.at("text").get<std::string>();
    const auto expected = example.at("neox").get<Tokens>();
    EXPECT_EQ(tokenizer->encode(text), expected) << text;
    EXPECT_EQ(tokenizer->decode(expected), example.value("neox_decoded", text));
    ++checked;
  }
  EXPECT_EQ(checked, 170);

  // It has a token for every byte but the 13 that UTF-8 never uses.
  const std::string broken = "caf\xe9 \x80\xed\xa0\x80 \xf0\x9f\xa6";
  EXPECT_EQ(tokenizer->decode(tokenizer->encode(broken)), broken);
  EXPECT_TRUE(test::fails_with([&] { return tokenizer->encode("gr\xfcn"); },
                               ErrorCode::InvalidArgument, {"0xfc at offset 2", "UTF-8"}));
}

TEST(Bpe, RestoresAnyBytesThatNormalisationLeavesAlone) {
  const auto tokenizer = load(sample("tokenizer.json"));
  // Letters, spaces, and every way of breaking UTF-8; none spells a combining mark.
  const std::string alphabet("a 1'\n\0\x80\xa0\xbf\xc0\xc3\xe4\xed\xf4\xff", 15);
  EXPECT_TRUE(test::holds([&] {
    const auto text = *rc::gen::container<std::string>(rc::gen::elementOf(alphabet));
    return tokenizer->decode(tokenizer->encode(text)) == text;
  }));
}

TEST(Bpe, NormalisesOnlyIfTheFileSaysSo) {
  const std::string text = "e\u0301\xff\u212b";
  const auto normalising = load(sample("tokenizer.json"));
  const auto plain = load_with("/normalizer", "null");
  EXPECT_EQ(normalising->decode(normalising->encode(text)), "\u00e9\xff\u00c5");
  EXPECT_EQ(plain->decode(plain->encode(text)), text);
}

// In quadratic time, each of these would outlast the limit of a test.
TEST(Bpe, EncodesLongRuns) {
  constexpr int kCount = 400'000;
  const auto tokenizer = load(sample("tokenizer.json"));
  for (const char* unit : {"a", " ", "\n", "a ", "\xff"}) {
    const std::string text = repeated(unit, kCount);
    EXPECT_TRUE(tokenizer->decode(tokenizer->encode(text)) == text) << unit;
  }
  const std::string above = repeated("\u0307", kCount / 2);
  const std::string below = repeated("\u0323", kCount / 2);
  EXPECT_TRUE(tokenizer->decode(tokenizer->encode(above + below)) == below + above);
}

struct Change {
  const char* pointer;
  const char* value;
  const char* message;
};

void expect_refusals(ErrorCode code, std::initializer_list<Change> changes) {
  for (const Change& change : changes) {
    EXPECT_TRUE(test::fails_with([&] { return load_with(change.pointer, change.value); }, code,
                                 {"sample", change.message}));
  }
}

TEST(Bpe, RefusesOtherTokenizersByName) {
  expect_refusals(
      ErrorCode::Unsupported,
      {{"/model/type", R"("Unigram")", R"(model "Unigram")"},
       {"/version", R"("3.0")", R"(version "3.0")"},
       {"/normalizer/type", R"("Precompiled")", R"(normalizer "Precompiled")"},
       {"/pre_tokenizer/type", R"("UnicodeScripts")", R"(pre-tokenizer "UnicodeScripts")"},
       {"/pre_tokenizer", R"({"type":"Punctuation","behavior":"New"})", R"(behavior "New")"},
       {"/decoder/type", R"("CTC")", R"(decoder "CTC")"},
       {"/model/dropout", "0.1", "dropout 0.1"}});
}

TEST(Bpe, NamesTheDamageInAFile) {
  expect_refusals(ErrorCode::BadFormat, {{"/model/vocab/a", "-1", R"(id of "a")"},
                                         {"/model/vocab/a", "99999999999", R"(id of "a")"},
                                         {"/model/vocab/a", "5", "id 5 is given twice"},
                                         {"/model/vocab", "{}", "no tokens"},
                                         {"/model/merges/0", R"("q z")", R"(token "qz")"},
                                         {"/model/merges/0", R"("qz")", "no pair"},
                                         {"/model/merges/0", "[1]", "wrong kind"},
                                         {"/model", "7", "wrong kind"}});
  EXPECT_TRUE(test::fails_with([] { return load(sample("tokenizer.json").substr(0, 2000)); },
                               ErrorCode::BadFormat, {"cut short", "line 1"}));
}

TEST(Bpe, IsNotConfusedWithAWorldVocabularyThatSpellsItsKeys) {
  EXPECT_EQ(load(R"({"1": "added_tokens"})")->encode("added_tokens"), Tokens{1});
}

}  // namespace
}  // namespace godwit
