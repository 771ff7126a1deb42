// Models of several files, fetched by name.

#include "api/models.hpp"
#include "hub/hub.hpp"
#include "hub/mock_hub.hpp"
#include "hub/scoped_environment.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace godwit::test {
namespace {
namespace fs = std::filesystem;

constexpr auto kRepository = "hf:RWKV/small";
constexpr auto kPileVocabulary = "1 'a' 1\n50276 'b' 1\n";
constexpr auto kLastShard = "model-00002-of-00002.safetensors";

class Fetch : public testing::Test {
 protected:
  Fetch() {
    variables.set("HF_HUB_CACHE", folder.path().string());
    variables.set("HF_ENDPOINT", server.url());
    variables.set("HF_TOKEN", "none");
  }

  static fs::path sample(const std::string& name) {
    return source_path("tests/data/containers") / name;
  }
  static Hub hub() { return Hub(HubConfig::from_environment()); }
  static std::string tokenizer_of(const std::string& name) {
    return choose_tokenizer(open_model(name), {.vocabulary = 50277})->name();
  }

  void publish(const std::string& name) {
    for (const fs::directory_entry& file : fs::directory_iterator(sample(name)))
      server.put(file.path().filename().string(), read_file(file));
  }

  ScopedEnvironment variables{"http_proxy", "all_proxy", "ALL_PROXY", "HF_HUB_OFFLINE"};
  TemporaryFolder folder;
  MockHub server;
};

TEST_F(Fetch, ARepositoryBringsConfigIndexShardsAndTokenizer) {
  publish("transformers-bin");
  publish("transformers");
  server.put("tokenizer.json", kPileVocabulary);
  std::pair<std::uint64_t, std::uint64_t> last;
  const ModelSource source = open_model(kRepository, [&](std::uint64_t done, std::uint64_t total) {
    EXPECT_GE(done, last.first);
    last = {done, total};
  });
  EXPECT_EQ(last, std::pair(source.bytes, source.bytes));
  EXPECT_EQ(source.files.size(), 5);
  EXPECT_EQ(server.downloads().size(), 5);

  const std::size_t requests = server.requests().size();
  EXPECT_NE(tokenizer_of(kRepository).find("models--RWKV--small"), std::string::npos);
  EXPECT_EQ(server.requests().size(), requests);

  const std::vector<CachedModel> cached = hub().cached();
  ASSERT_EQ(cached.size(), 1);
  EXPECT_GT(cached[0].bytes, source.bytes);
  EXPECT_GT(hub().remove(kRepository).bytes_freed, cached[0].bytes);
  EXPECT_FALSE(fs::exists(folder / "models--RWKV--small"));
}

TEST_F(Fetch, AMissingShardMakesTheModelPartialUntilItArrives) {
  publish("transformers");
  server.set_fault([](const MockHub::Request& request, MockHub::Reply& reply) {
    if (request.is_download() && request.target.ends_with(kLastShard)) reply = {.status = 404};
  });
  EXPECT_TRUE(
      fails_with([] { return open_model(kRepository); }, ErrorCode::NotFound, {kLastShard}));
  ASSERT_EQ(hub().cached().size(), 1);
  EXPECT_FALSE(hub().cached()[0].complete);

  server.set_fault({});
  const std::size_t downloads = server.downloads().size();
  EXPECT_TRUE(open_model(kRepository).checkpoint.has("head.weight"));
  EXPECT_EQ(server.downloads().size(), downloads + 1);
  EXPECT_TRUE(hub().cached().at(0).complete);
}

TEST_F(Fetch, ATokenizerStaysWhileAnotherModelNeedsIt) {
  server.put("a.bin", read_file(sample("v4.bin")));
  server.put("b.gguf", read_file(sample("v6-quantised.gguf")));
  server.put("20B_tokenizer.json", kPileVocabulary);
  EXPECT_TRUE(fails_with([] { return open_model(kRepository); }, ErrorCode::InvalidArgument,
                         {"a.bin", "b.gguf"}));
  hub().pull("hf:RWKV/small/a.bin");
  hub().pull("hf:RWKV/small/b.gguf");
  hub().remove("hf:RWKV/small/b.gguf");
  variables.set("HF_HUB_OFFLINE", "1");
  EXPECT_TRUE(tokenizer_of(kRepository).ends_with("20B_tokenizer.json"));
}

TEST_F(Fetch, APileModelWithoutATokenizerGetsEleutherAIs) {
  server.put("temp/rwkv-x060-173m-pile-20240515-ctx4k.pth", read_file(sample("v6.bin")));
  server.put("tokenizer.json", kPileVocabulary);
  const std::string local = sample("v6.bin").string();
  EXPECT_TRUE(
      fails_with([&] { return tokenizer_of(local); }, ErrorCode::InvalidArgument, {"GPT-NeoX"}));
  EXPECT_TRUE(server.requests().empty());

  const std::string fetched = tokenizer_of("rwkv6-pile-173m");
  EXPECT_NE(fetched.find("models--EleutherAI--gpt-neox-20b"), std::string::npos);
  EXPECT_EQ(tokenizer_of(local), fetched);
}

}  // namespace
}  // namespace godwit::test
