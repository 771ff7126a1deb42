#include "api/models.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "formats/safetensors.hpp"
#include "hub/scoped_environment.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace godwit::test {
namespace {
namespace fs = std::filesystem;

fs::path sample(const std::string& name) { return source_path("tests/data/containers") / name; }

/// A vocabulary of this size.
std::string vocabulary_of(int size) { return fmt::format("1 'a' 1\n{} 'b' 1\n", size - 1); }

class Models : public testing::Test {
 protected:
  Models() {
    variables.set("HF_HUB_CACHE", (folder / "cache").string());
    variables.set("HF_HUB_OFFLINE", "1");
  }

  [[nodiscard]] auto opening() const {
    return [this] { return open_model(folder.path().string()); };
  }
  [[nodiscard]] auto choosing(int size, const std::string& file = {}) const {
    return [=, this] { return choose_tokenizer(opening()(), {.vocabulary = size}, file)->name(); };
  }
  void copy(const std::string& name) const { fs::copy(sample(name), folder.path()); }

  TemporaryFolder folder;
  ScopedEnvironment variables{};
};

TEST_F(Models, AHuggingFaceFolderIsItsShardsAndItsConfig) {
  copy("transformers-bin");
  copy("v4.bin");
  EXPECT_TRUE(opening()().container.starts_with("pth in 2 shards"));
  copy("transformers/model.safetensors.index.json");
  EXPECT_TRUE(fails_with(opening(), ErrorCode::NotFound, {"model-00001-of-00002.safetensors"}));
  copy("transformers/model-00001-of-00002.safetensors");
  copy("transformers/model-00002-of-00002.safetensors");
  const ModelSource source = opening()();
  EXPECT_TRUE(source.container.starts_with("safetensors in 2 shards")) << source.container;
  EXPECT_TRUE(source.checkpoint.has("blocks.1.ffn.time_mix_r"));
  EXPECT_EQ(source.files.size(), 4);
  EXPECT_EQ(std::ranges::count(source.files, folder / "config.json"), 1);

  write_file(folder / "config.json", R"({"model_type": "rwkv5"})");
  EXPECT_TRUE(fails_with(opening(), ErrorCode::Unsupported, {"config.json", "rwkv5"}));
  EXPECT_NO_THROW(open_model((folder / "v4.bin").string()));
}

TEST_F(Models, AnIndexNamesFilesBesideIt) {
  for (const char* index :
       {R"({"weight_map": {"w": "../w.bin"}})", R"({"weight_map": {"w": "/w"}})",
        R"({"weight_map": {"w": 1}})", R"({"weight_map": {}})", "{}", "{", ""}) {
    write_file(folder / "model.safetensors.index.json", index);
    EXPECT_TRUE(fails_with(opening(), ErrorCode::BadFormat, {"index.json is damaged"})) << index;
  }
}

TEST_F(Models, TheBuiltInTokenizersGoBySize) {
  copy("v4.bin");
  EXPECT_EQ(choosing(256)(), "bytes");
  EXPECT_EQ(choosing(65536)(), "World");
  EXPECT_TRUE(fails_with(choosing(50304), ErrorCode::InvalidArgument,
                         {"50304", "GPT-NeoX", "godwit pull hf:EleutherAI"}));
  EXPECT_TRUE(
      fails_with(choosing(151936), ErrorCode::InvalidArgument, {"65530", "151936", "--tokenizer"}));
}

TEST_F(Models, ATokenizerBesideTheModelIsTakenIfItFits) {
  copy("v4.bin");
  const fs::path neox = folder / "20B_tokenizer.json";
  write_file(neox, vocabulary_of(50277));
  write_file(folder / "tokenizer.json", "{");
  EXPECT_EQ(choosing(50304)(), neox.string());
  EXPECT_EQ(tokenizer_file(opening()(), {.vocabulary = 50277})->name(), neox.string());
  EXPECT_EQ(choosing(65536)(), "World");
  EXPECT_EQ(choosing(256)(), "bytes");
  EXPECT_TRUE(fails_with(choosing(1000), ErrorCode::InvalidArgument,
                         {(folder / "tokenizer.json").string(), "20B_tokenizer.json has 50277"}));
  EXPECT_TRUE(
      fails_with(choosing(65536, neox.string()), ErrorCode::InvalidArgument, {"50277", "65536"}));
}

TEST_F(Models, AGgufFileBringsItsVocabulary) {
  copy("v6-quantised.gguf");
  write_file(folder / "tokenizer.json", vocabulary_of(32));
  const auto tokenizer = choose_tokenizer(opening()(), {.vocabulary = 32});
  EXPECT_EQ(tokenizer->decode(std::vector{0, 1, 2, 3, 4, 5, 6, 7, 8, 11, 31}),
            "\t\n\r\\'\"\xe4\xb8[PAD1]<s>");
  EXPECT_EQ(tokenizer->encode("aba"), (std::vector{10, 9}));
  EXPECT_EQ(tokenizer->end_of_text(), 0);
  EXPECT_TRUE(choosing(32, (folder / "tokenizer.json").string())().ends_with("tokenizer.json"));
}

TEST_F(Models, TheFixturesVocabularyIsTheBytes) {
  REQUIRE_FIXTURES();
  std::string bytes;
  std::vector<TokenId> ids;
  for (TokenId id = 0; id < 256; ++id) bytes += static_cast<char>(ids.emplace_back(id));
  for (const char* name : {"models/rand-v6.gguf", "models/rand-v7.gguf", "models/rand-v7-fla"}) {
    const auto tokenizer =
        choose_tokenizer(open_model(fixture_path(name).string()), {.vocabulary = 256});
    EXPECT_EQ(tokenizer->encode(bytes), ids) << name;
    EXPECT_EQ(tokenizer->end_of_text(), 0) << name;
  }
}

TEST_F(Models, MetadataMayCarryATokenizerFile) {
  write_safetensors(folder / "model.st", std::span<const NamedTensor>(),
                    {{"godwit.tokenizer", vocabulary_of(200)}});
  const ModelSource source = opening()();
  EXPECT_EQ(choose_tokenizer(source, {.vocabulary = 256})->encode("ab"), (std::vector{1, 199}));
  EXPECT_EQ(tokenizer_file(source, {.vocabulary = 256})->read_all().text(), vocabulary_of(200));
}

}  // namespace
}  // namespace godwit::test
