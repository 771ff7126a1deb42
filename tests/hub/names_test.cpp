#include "hub/names.hpp"

#include <filesystem>

#include "support/errors.hpp"
#include "support/property.hpp"

namespace godwit {
namespace {
using test::fails_with;

TEST(ModelName, TellsHubNamesFromPaths) {
  EXPECT_TRUE(is_hub_name(kDefaultModel));
  EXPECT_TRUE(is_hub_name("RWKV7-G1-1.5B"));
  EXPECT_TRUE(is_hub_name("hf:a/b"));
  EXPECT_FALSE(is_hub_name("rwkv7-g1-0.1b.pth"));
  EXPECT_FALSE(is_hub_name("./rwkv7-g1-0.1b"));
  EXPECT_FALSE(is_hub_name("demo"));
}

TEST(ModelName, EveryShortNameFindsItsReleasedFile) {
  const std::vector<std::string> released = {
      "rwkv7-g1d-0.1b-20260129-ctx8192.pth",
      "rwkv7-g1d-0.4b-20260210-ctx8192.pth",
      "rwkv7-g1-1.5b-20250429-ctx4096.pth",
      "rwkv7-g1j-2.9b-20260831-ctx16384.pth",
      "rwkv7-g1j-7.2b-20260831-ctx16384.pth",
      "rwkv7-g1k-13.3b-20260930-ctx25600.pth",
      "RWKV-x070-World-0.1B-v2.8-20241210-ctx4096.pth",
      "RWKV-x070-World-0.4B-v2.9-20250107-ctx4096.pth",
      "RWKV-x070-World-1.5B-v3-20250127-ctx4096.pth",
      "RWKV-x070-World-2.9B-v3-20250211-ctx4096.pth",
      "RWKV-x070-Pile-168M-20241120-ctx4096.pth",
      "RWKV-x060-World-1B6-v2.1-20240328-ctx4096.pth",
      "temp/rwkv-x060-173m-pile-20240515-ctx4k.pth",
      "RWKV-5-World-0.1B-v1-20230803-ctx4096.pth",
      "RWKV-5-World-0.4B-v2-20231113-ctx4096.pth",
      "RWKV-4-World-0.1B-v1-20230520-ctx4096.pth",
      "RWKV-4-Pile-169M-20220807-8023.pth",
      "rwkv0b1-emb-curriculum.pth",
      "rwkv0b4-emb-curriculum.pth",
      "rwkv1b4-emb-curriculum.pth",
      "rwkv0b1-reranker.pth",
      "rwkv0b3-reranker.pth",
      "rwkv1b3-reranker.pth",
  };
  ASSERT_EQ(short_names().size(), released.size());
  for (std::size_t i = 0; i < released.size(); ++i) {
    EXPECT_EQ(ModelName(short_names()[i].name).matches(released), std::vector{released[i]});
  }
}

TEST(ModelName, TheNewestReleaseOfThePlainArchitectureWins) {
  EXPECT_EQ(
      ModelName(kDefaultModel)
          .choose({"rwkv7-g1z-0.1b-20250307-ctx4096.pth", "rwkv7-g1d-0.1b-20260129-ctx8192.pth",
                   "rwkv7-g1a-0.1b-20250728-ctx4096.pth", "rwkv7a-g1d-0.1b-20270101-ctx8192.pth",
                   "rwkv7b-g1b-0.1b-20270101-ctx4096.pth", "rwkv7-g1e-0.1b-20270101-ctx8192.st",
                   "rwkv7-g1e-0.1b-20270101-ctx8192-state.pth",
                   "rwkv7-g1/old-0.1b-20270101-ctx8192.pth"}),
      "rwkv7-g1d-0.1b-20260129-ctx8192.pth");
}

TEST(ModelName, APreviewIsTakenOnlyWhereThereIsNoRelease) {
  const ModelName model("rwkv7-g1-7.2b");
  const std::string release = "rwkv7-g1h-7.2b-20260710-ctx10240.pth";
  const std::string preview = "rwkv7-g1i_preview3260-7.2b-20260716-ctx12288.pth";
  EXPECT_EQ(model.choose({release, preview}), release);
  EXPECT_EQ(model.choose({"rwkv7-g1i_preview1-7.2b-20260701-ctx12288.pth", preview}), preview);
}

TEST(ModelName, AFolderOfARepositoryMeansItsModel) {
  const std::vector<std::string> files = {"small/config.json", "small/model.safetensors",
                                          "small/extra.pth", "smaller/m.pth"};
  EXPECT_EQ(ModelName("hf:a/b/small").choose(files), "small/model.safetensors");
  EXPECT_EQ(ModelName("hf:a/b/smaller").choose(files), "smaller/m.pth");
  EXPECT_EQ(ModelName("hf:a/b/sma").choose(files), std::nullopt);
}

TEST(ModelName, ABareRepositoryMeansItsOnlyCheckpoint) {
  const ModelName model("hf:a/b");
  EXPECT_EQ(model.choose({"README.md", "x/one.st"}), "x/one.st");
  EXPECT_EQ(model.choose({"README.md"}), std::nullopt);
  EXPECT_TRUE(fails_with([&] { return model.choose({"one.st", "two.pth"}); },
                         ErrorCode::InvalidArgument, {"hf:a/b/one.st", "hf:a/b/two.pth"}));
}

TEST(ModelName, RefusesMalformedNames) {
  for (const char* name : {"hf:", "hf:a", "hf:a/", "hf:/b", "hf:../b", "hf:a/..", "hf:a--b/c",
                           "hf:a/b?x", "hf:a/b/../c", "hf:a/b//c", "hf:a/b/c/", "hf:a/b/..\\c"}) {
    EXPECT_TRUE(fails_with([&] { return ModelName(name); }, ErrorCode::InvalidArgument,
                           {name, "hf:OWNER/REPO"}));
  }
  EXPECT_TRUE(fails_with([] { return ModelName("rwkv7-g1-3b"); }, ErrorCode::InvalidArgument,
                         {"rwkv7-g1-3b", "rwkv7-g1-2.9b"}));
}

TEST(ModelName, AValidFileNameStaysInsideItsFolder) {
  EXPECT_TRUE(test::holds(
      [] {
        const auto size = *rc::gen::inRange<std::size_t>(0, 9);
        const auto name = *rc::gen::container<std::string>(size, rc::gen::element('.', '/', 'a'));
        if (!is_file_name(name)) return;
        const auto path = (std::filesystem::path("/cache") / name).lexically_normal();
        RC_ASSERT(path.generic_string() == "/cache/" + name);
      },
      2000));
}

}  // namespace
}  // namespace godwit
