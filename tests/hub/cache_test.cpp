#include <fmt/core.h>

#include "hub/hub.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/links.hpp"

namespace godwit {
namespace {
namespace fs = std::filesystem;
using test::fails_with;
using Names = std::vector<std::string>;

constexpr auto kG1 = "BlinkDL--rwkv7-g1";
constexpr auto kOld = "rwkv7-g1a-0.1b-20250728-ctx4096.pth";
constexpr auto kNew = "rwkv7-g1d-0.1b-20260129-ctx8192.pth";

/// A cache that another program filled.
class Cache : public testing::Test {
 protected:
  fs::path repository(const std::string& name) const { return folder / ("models--" + name); }

  fs::path blob_of(const std::string& name, const std::string& content) const {
    return repository(name) / "blobs" / fmt::format("{:064x}", std::hash<std::string>{}(content));
  }

  /// Adds a file as huggingface_hub would, and points main at its commit.
  fs::path plant(const std::string& name, int commit, const std::string& file,
                 const std::string& content) const {
    const std::string hash = fmt::format("{:040x}", commit);
    const fs::path blob = blob_of(name, content);
    const fs::path reference = repository(name) / "refs" / "main";
    fs::path entry = repository(name) / "snapshots" / hash / file;
    for (const fs::path& path : {blob, reference, entry})
      fs::create_directories(path.parent_path());
    test::write_file(symbolic_links ? blob : entry, content);
    test::write_file(reference, hash);
    if (symbolic_links) fs::create_symlink(blob.lexically_relative(entry.parent_path()), entry);
    return entry;
  }

  /// Adds a file as Godwit would.
  fs::path plant_own(int commit, const std::string& file, const std::string& content) const {
    fs::path entry = plant(kG1, commit, file, content);
    const fs::path blob = blob_of(kG1, content);
    if (!symbolic_links) {
      if (!fs::exists(blob)) fs::copy_file(entry, blob);
      fs::remove(entry);
      fs::create_hard_link(blob, entry);
    }
    fs::create_directories(repository(kG1) / ".godwit");
    test::write_file(repository(kG1) / ".godwit" / file, blob.filename().string());
    return entry;
  }

  Names listed() const {
    Names names;
    for (const CachedModel& model : hub.cached()) names.push_back(model.name);
    return names;
  }

  bool symbolic_links = test::have_links();
  test::TemporaryFolder folder;
  Hub hub{{.cache = folder.path(), .offline = true}};
};

TEST_F(Cache, AShortNameFindsTheNewestReleaseInAnySnapshot) {
  const fs::path newest = plant(kG1, 1, kNew, "new");
  plant(kG1, 2, kOld, "older");
  EXPECT_EQ(hub.fetch(kDefaultModel), newest);
  ASSERT_EQ(listed(), (Names{full_name("BlinkDL/rwkv7-g1", kOld), "rwkv7-g1-0.1b"}));
  EXPECT_EQ(hub.cached()[0].bytes, 5);
  EXPECT_EQ(hub.cached()[1].path, newest);
}

TEST_F(Cache, AFileThatChangedComesFromTheMainSnapshot) {
  plant("a--rwkv", 3, "m.pth", "first");
  plant("a--rwkv", 1, "m.pth", "second");
  EXPECT_EQ(test::read_file(hub.fetch("hf:a/rwkv")), "second");
  EXPECT_EQ(hub.remove("hf:a/rwkv").bytes_freed, 11);
}

TEST_F(Cache, ALinkWithoutItsBlobIsNotAModel) {
  REQUIRE_LINKS();
  fs::remove(fs::canonical(plant(kG1, 1, kNew, "new")));
  EXPECT_EQ(listed(), Names{});
  EXPECT_TRUE(fails_with([&] { return hub.fetch(kDefaultModel); }, ErrorCode::Network,
                         {kDefaultModel, "HF_HUB_OFFLINE"}));
}

TEST_F(Cache, AMissingFolderIsEmptyAndStaysMissing) {
  EXPECT_TRUE(Hub({.cache = folder / "none"}).cached().empty());
  EXPECT_FALSE(fs::exists(folder / "none"));
}

TEST_F(Cache, OtherModelsAreNeitherListedNorRemoved) {
  const fs::path foreign = plant("a--llama", 1, "model.safetensors", "llama");
  const fs::path readme = plant(kG1, 1, "README.md", "text");
  plant_own(1, kNew, "new");
  EXPECT_EQ(listed(), Names{"rwkv7-g1-0.1b"});
  for (const char* name : {"hf:a/llama", "hf:a/llama/model.safetensors",
                           "hf:BlinkDL/rwkv7-g1/README.md", "rwkv7-g1-0.4b"}) {
    EXPECT_TRUE(fails_with([&] { return hub.remove(name); }, ErrorCode::NotFound, {name}));
  }
  EXPECT_EQ(hub.remove(kDefaultModel).bytes_freed, 3);
  EXPECT_EQ(test::read_file(foreign), "llama");
  EXPECT_EQ(test::read_file(readme), "text");
}

TEST_F(Cache, AShortNameRemovesAllTheReleasesThatGodwitDownloaded) {
  plant_own(1, kOld, "older");
  plant_own(1, kNew, "new");
  plant_own(2, kNew, "new");
  const Removal removal = hub.remove(kDefaultModel);
  EXPECT_EQ(removal.bytes_freed, 8);
  EXPECT_EQ(removal.kept, Names{});
  EXPECT_FALSE(fs::exists(repository(kG1)));
}

TEST_F(Cache, AShortNameKeepsAndListsTheReleasesOfOtherPrograms) {
  const fs::path foreign = plant(kG1, 1, kOld, "older");
  const fs::path vocabulary = plant_own(1, "tokenizer.json", "{}");
  plant_own(1, kNew, "new");
  const std::string name = full_name("BlinkDL/rwkv7-g1", kOld);
  const Removal removal = hub.remove(kDefaultModel);
  EXPECT_EQ(removal.bytes_freed, 3);
  EXPECT_EQ(removal.kept, Names{name});
  EXPECT_TRUE(fails_with([&] { return hub.remove(kDefaultModel); }, ErrorCode::NotFound,
                         {"removed nothing", "godwit rm " + name}));
  EXPECT_EQ(test::read_file(foreign), "older");
  EXPECT_TRUE(fs::exists(vocabulary));

  EXPECT_EQ(hub.remove(name).bytes_freed, 7);
  EXPECT_FALSE(fs::exists(repository(kG1)));
}

TEST_F(Cache, AShortNameKeepsOtherContentUnderTheNameOfGodwitsDownload) {
  const fs::path foreign = plant(kG1, 1, kNew, "theirs");
  plant_own(2, kNew, "ours");
  const Removal removal = hub.remove(kDefaultModel);
  EXPECT_EQ(removal.bytes_freed, 4);
  EXPECT_EQ(removal.kept, Names{full_name("BlinkDL/rwkv7-g1", kNew)});
  EXPECT_EQ(test::read_file(foreign), "theirs");
}

TEST_F(Cache, OtherContentIsKeptWithoutSymbolicLinksToo) {
  symbolic_links = false;
  const fs::path foreign = plant(kG1, 1, kNew, "theirs");
  const fs::path own = plant_own(2, kNew, "ours");
  EXPECT_EQ(hub.remove(kDefaultModel).bytes_freed, 4);
  EXPECT_FALSE(fs::exists(own));
  EXPECT_EQ(test::read_file(foreign), "theirs");
}

TEST_F(Cache, RemovalKeepsSharedContentAndLeavesNoDanglingReference) {
  REQUIRE_LINKS();
  const fs::path twin = plant("a--rwkv", 1, "twin.pth", "same");
  plant("a--rwkv", 2, "deep/m.pth", "same");
  EXPECT_TRUE(fails_with([&] { return hub.remove("hf:a/rwkv"); }, ErrorCode::InvalidArgument,
                         {"twin.pth", "deep/m.pth"}));
  EXPECT_EQ(hub.remove("hf:a/rwkv/deep/m.pth").bytes_freed, 0);
  EXPECT_EQ(test::read_file(twin), "same");
  EXPECT_FALSE(fs::exists(repository("a--rwkv") / "refs/main"));
  EXPECT_EQ(hub.remove("hf:a/rwkv/twin.pth").bytes_freed, 4);
}

TEST_F(Cache, RemovalDoesNotFollowLinksOutOfTheRepository) {
  REQUIRE_LINKS();
  test::write_file(folder / "outside", "kept");
  const fs::path entry = plant("a--rwkv", 1, "m.pth", "replaced");
  const fs::path blob = fs::canonical(entry);
  fs::remove(blob);
  fs::create_symlink(folder / "outside", blob);
  fs::create_symlink(folder / "outside", entry.parent_path() / "direct.pth");
  EXPECT_EQ(hub.remove("hf:a/rwkv/m.pth").bytes_freed, 0);
  EXPECT_EQ(hub.remove("hf:a/rwkv/direct.pth").bytes_freed, 0);
  EXPECT_EQ(listed(), Names{});
  EXPECT_EQ(test::read_file(folder / "outside"), "kept");
}

}  // namespace
}  // namespace godwit
