// The kinds of tokenizer.json, apart from GPT-NeoX's, which bpe_test.cpp has.

#include <sstream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/sources.hpp"
#include "text/pipeline/byte_letters.hpp"
#include "text/pipeline/regex_syntax.hpp"
#include "text/tokenizer.hpp"

namespace godwit {
namespace {
using Json = nlohmann::json;
using Tokens = std::vector<TokenId>;

std::shared_ptr<const Tokenizer> load_json(const Json& file) {
  return load_tokenizer(*test::source_of(file.dump()));
}

std::vector<Json> pipelines(std::string_view version) {
  std::istringstream lines(test::read_file(
      test::source_path(fmt::format("tests/text/data/pipelines-{}.jsonl", version))));
  std::vector<Json> cases;
  for (std::string line; std::getline(lines, line);) cases.push_back(Json::parse(line));
  return cases;
}

Json pipeline_file(const std::string& name) {
  for (const Json& kind : pipelines("1.0")) {
    if (kind.at("name") == name) return kind.at("file");
  }
  throw std::out_of_range(name);
}

TEST(TokenizerJson, GivesThePackagesIdsForEachKindInBothVersions) {
  for (const char* version : {"1.0", "2.0"}) {
    const std::vector<Json> kinds = pipelines(version);
    ASSERT_GE(kinds.size(), 20);
    for (const Json& kind : kinds) {
      SCOPED_TRACE(fmt::format("{}, version {}", kind.at("name").dump(), version));
      const auto tokenizer = load_json(kind.at("file"));
      EXPECT_EQ(tokenizer->end_of_text(), 1);
      for (const Json& example : kind.at("encoded")) {
        EXPECT_EQ(tokenizer->encode(example[0].get<std::string>()), example[1].get<Tokens>())
            << example[0].dump(-1, ' ', true);
      }
      const Json& decoded = kind.at("decoded");
      EXPECT_EQ(tokenizer->decode(decoded[0].get<Tokens>()), decoded[1].get<std::string>());
    }
  }
}

TEST(TokenizerJson, PutsNothingBeforeATextThatContinuesAnother) {
  for (const char* name : {"Llama 2", "Metaspace always", "ByteLevel prefix=True regex=True"}) {
    const auto tokenizer = load_json(pipeline_file(name));
    for (const std::string text : {"tide a", " tide a"}) {
      std::string streamed;
      for (const TokenId token : tokenizer->encode_continuation(text))
        streamed += tokenizer->piece(token);
      EXPECT_EQ(streamed, text) << name;
    }
  }
}

TEST(TokenizerJson, WithoutADecoderUndoesTheOtherParts) {
  for (const char* name : {"Llama 2", "Metaspace always", "GPT-4", "BERT", "NFKC", "isolated"}) {
    Json file = pipeline_file(name);
    file["decoder"] = nullptr;
    const auto tokenizer = load_json(file);
    EXPECT_EQ(tokenizer->decode(tokenizer->encode("the tide a 12345")), "the tide a 12345") << name;
  }
}

TEST(TokenizerJson, SpellsACharacterWithFallbackBytesAndRefusesAByteThatItLacks) {
  const auto tokenizer = load_json(pipeline_file("Llama 2"));
  EXPECT_EQ(tokenizer->decode(tokenizer->encode("a \u9dfa")), "a \u9dfa");
  EXPECT_TRUE(test::fails_with([&] { return load_json(pipeline_file("NFKD"))->encode("a\xff"); },
                               ErrorCode::InvalidArgument, {"0xff at offset 1"}));
}

TEST(TokenizerJson, CollapsesAnyWhiteSpaceAsThePackageDoes) {
  Json file = Json::parse(R"({"version": "2.0", "added_tokens": [{"id": 3, "content": "|"}],
    "piece_normalizer": {"type": "Metaspace", "replacement": "_", "whitespace_match": "any_unicode"},
    "model": {"type": "BPE", "vocab": {"_": 0, "a": 1, "b": 2}, "merges": []}})");
  const auto encode = [&](const char* scheme) {
    file["piece_normalizer"]["prepend"] = scheme;
    return load_json(file)->encode(" a\n b _a| b ");
  };
  EXPECT_EQ(encode("always"), Tokens({0, 1, 0, 2, 0, 1, 3, 0, 2}));
  EXPECT_EQ(encode("first"), Tokens({0, 1, 0, 2, 0, 1, 3, 2}));
  EXPECT_EQ(encode("never"), Tokens({1, 0, 2, 0, 1, 3, 2}));
}

TEST(TokenizerJson, TakesTheEndOfTextThatTheFileStates) {
  Json file = pipeline_file("Llama 2");
  file["role_to_token"] = {{"eos_token", "<unk>"}};
  EXPECT_EQ(load_json(file)->end_of_text(), 0);
}

TEST(TokenizerJson, StopsNormalizersThatMultiplyTheText) {
  Json file = pipeline_file("Llama 2");
  const Json step = {{"type", "Replace"}, {"pattern", {{"String", "a"}}}, {"content", "aaaaaaaa"}};
  file["normalizer"]["normalizers"] = std::vector(30, step);
  EXPECT_TRUE(test::fails_with([&] { return load_json(file)->encode("a"); },
                               ErrorCode::InvalidArgument, {"many times as long"}));
}

TEST(TokenizerJson, RefusesARegexThatItMightMisread) {
  for (const char* pattern :
       {R"([\p{L}&&[^a]])", "[[:alpha:]]", R"((a)\1)", "(?x) a", R"(\X)", R"(\p{Nonsense})",
        R"((?i:\p{Lu}))", "(a", "a)", "[a", "*", R"(\xE9)"}) {
    EXPECT_TRUE(test::fails_with(
        [&] { return pipeline::compile_regex(pattern, pipeline::RegexSyntax::Oniguruma); },
        ErrorCode::Unsupported, {"the regex"}))
        << pattern;
  }
}

/// The World vocabulary in byte-level letters.
Json world_spellings() {
  Json spellings = {{"<|endoftext|>", 0}};
  for (TokenId token = 1; token < world_tokenizer()->size(); ++token)
    spellings[pipeline::to_byte_letters(world_tokenizer()->piece(token))] = token;
  return spellings;
}

/// As rwkv-rs publishes it.
Json rwkv_trie_file(const Json& spellings) {
  Json file = Json::parse(R"({
    "version": "1.0", "added_tokens": [{"id": 0, "content": "<|endoftext|>", "special": true}],
    "normalizer": null, "pre_tokenizer": null, "decoder": {"type": "ByteLevel"},
    "model": {"type": "RwkvTrie"}})");
  file["model"]["vocab"] = spellings;
  return file;
}

/// As the RWKV organisation publishes it.
Json word_piece_file(const Json& spellings) {
  Json file = rwkv_trie_file(spellings);
  file["pre_tokenizer"] = {
      {"type", "ByteLevel"}, {"add_prefix_space", false}, {"use_regex", false}};
  file["model"].update({{"type", "WordPiece"},
                        {"unk_token", "<|endoftext|>"},
                        {"continuing_subword_prefix", ""},
                        {"max_input_chars_per_word", 2147483647}});
  for (int unused = 65530; unused < 65536; ++unused)
    file["model"]["vocab"][fmt::format("\ue000{}\ue001", unused)] = unused;
  return file;
}

TEST(TokenizerJson, ReadsThePublishedFormsOfWorldAsWorld) {
  const Json spellings = world_spellings();
  const std::string text = "The tide <|endoftext|>\n\n\u4e2d\u6587 \xff";
  for (const Json& file : {rwkv_trie_file(spellings), word_piece_file(spellings)}) {
    const auto tokenizer = load_json(file);
    ASSERT_EQ(tokenizer->size(), world_tokenizer()->size());
    for (TokenId token = 0; token < tokenizer->size(); ++token)
      ASSERT_EQ(tokenizer->piece(token), world_tokenizer()->piece(token)) << token;
    EXPECT_EQ(tokenizer->encode(text), world_tokenizer()->encode(text));
    EXPECT_EQ(tokenizer->end_of_text(), 0);
    EXPECT_TRUE(tokenizer->takes_longest_match());
  }
}

TEST(TokenizerJson, CutsOutTokensThatAFineTuneAddedToWorld) {
  Json file = word_piece_file({{"<|endoftext|>", 0}, {"a", 1}, {"a<", 2}});
  file["added_tokens"].push_back({{"id", 65530}, {"content", "<x>"}});
  const auto tokenizer = load_json(file);
  EXPECT_EQ(tokenizer->encode("a<x>a<"), Tokens({1, 65530, 2}));
  EXPECT_EQ(tokenizer->decode(Tokens{1, 0, 65530, 65531}), "a<x>");
  EXPECT_EQ(tokenizer->end_of_text(), 0);
}

TEST(TokenizerJson, RefusesAnyOtherWordPiece) {
  const auto refuses = [](const char* pointer, const Json& value, std::string_view cause) {
    Json file = word_piece_file({{"a", 1}});
    file[Json::json_pointer(pointer)] = value;
    return test::fails_with([&] { return load_json(file); }, ErrorCode::Unsupported,
                            {"WordPiece", cause});
  };
  EXPECT_TRUE(refuses("/model/continuing_subword_prefix", "##", "##"));
  EXPECT_TRUE(refuses("/normalizer", {{"type", "NFC"}}, "normalizer"));
  EXPECT_TRUE(refuses("/pre_tokenizer/use_regex", true, "split"));
  EXPECT_TRUE(refuses("/pre_tokenizer", nullptr, "ByteLevel"));
}

}  // namespace
}  // namespace godwit
