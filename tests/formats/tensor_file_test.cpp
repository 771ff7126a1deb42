#include <random>

#include "formats/samples.hpp"
#include "support/errors.hpp"

namespace godwit {
namespace {
using test::fails_with;
using test::open_content;
using test::sample;

/// Files that say where they end.
std::map<std::string, std::string> readable_samples() {
  std::map<std::string, std::string> samples{{"keys.gguf", test::container_sample("keys.gguf")}};
  for (const char* name : {"weights.pth", "protocol4.pth", "zip64.pth", "views.pth", "training.pth",
                           "weights.safetensors"})
    samples[name] = sample(name);
  return samples;
}

testing::AssertionResult refuses(std::string_view content, ErrorCode code,
                                 std::initializer_list<std::string_view> parts) {
  return fails_with([&] { return open_content(content); }, code, parts);
}

TEST(OpenTensorFile, SaysWhatAForeignFileIs) {
  EXPECT_TRUE(refuses("", ErrorCode::BadFormat, {"sample is empty"}));
  EXPECT_TRUE(refuses("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
                      ErrorCode::BadFormat, {"Git LFS pointer", "git lfs pull"}));
  EXPECT_TRUE(refuses("\n <!DOCTYPE HTML>\n<title>", ErrorCode::BadFormat, {"HTML", "/resolve/"}));
  EXPECT_TRUE(refuses("<html><body>404", ErrorCode::BadFormat, {"HTML"}));
  EXPECT_TRUE(
      refuses("\xa5gcontext\xa0"
              "dinfo\xa8gversionbV7",
              ErrorCode::Unsupported, {"prefab", "made from"}));
  EXPECT_TRUE(refuses(std::string(4096, '\0'), ErrorCode::BadFormat, {"zeros"}));
  EXPECT_TRUE(refuses("PK\5\6" + std::string(18, '\0'), ErrorCode::BadFormat, {"no files"}));
  EXPECT_TRUE(refuses("\x89PNG\r\n\x1a\n....", ErrorCode::BadFormat,
                      {R"("\x89PNG\x0d)", ".pth", ".safetensors"}));
}

TEST(OpenTensorFile, CallsEveryPrefixTruncated) {
  for (const auto& [name, content] : readable_samples()) {
    for (std::size_t length = 1; length < content.size(); ++length) {
      ASSERT_TRUE(refuses(content.substr(0, length), ErrorCode::BadFormat, {"truncated", "again"}))
          << name << " cut to " << length;
    }
  }
}

void expect_valid(const TensorFile& file) {
  for (const auto& [name, entry] : file.tensors) {
    ASSERT_LE(entry.offset, file.source->size());
    ASSERT_LE(entry.length, file.source->size() - entry.offset);
    if (element_count(entry.shape) == 0) continue;
    std::uint64_t last = 0;
    for (std::size_t axis = 0; axis < entry.shape.size(); ++axis) {
      ASSERT_GE(entry.strides.at(axis), 0);
      last += (entry.shape[axis] - 1) * entry.strides[axis];
    }
    ASSERT_TRUE(entry.blocks || (last + 1) * size_of(entry.dtype) == entry.length);
    ASSERT_EQ(std::ssize(file.view(name).to_floats()), element_count(entry.shape));
  }
}

TEST(OpenTensorFile, GivesAnErrorOrAValidIndexForAnyDamage) {
  std::mt19937 random(1);
  std::map<std::string, std::string> samples = readable_samples();
  samples["v4.bin"] = test::container_sample("v4.bin");
  for (const auto& [name, original] : samples) {
    int opened = 0;
    int refused = 0;
    for (int round = 0; round < 3000 && !HasFailure(); ++round) {
      std::string content = original;
      for (int change = 0; change <= round % 3; ++change) {
        // A byte from elsewhere in the file is far more often an opcode or a digit.
        const auto byte =
            round % 2 == 0 ? static_cast<char>(random()) : original[random() % original.size()];
        content[random() % content.size()] = byte;
      }
      SCOPED_TRACE(testing::Message() << name << ", round " << round);
      try {
        expect_valid(open_content(content));
        ++opened;
      } catch (const Error& error) {
        EXPECT_TRUE(std::string_view(error.what()).starts_with("sample ")) << error.what();
        ++refused;
      }
    }
    EXPECT_GT(opened, 0) << name;
    EXPECT_GT(refused, 0) << name;
  }
}

TEST(TensorFile, NamesAMissingTensor) {
  const TensorFile file = open_content(sample("weights.pth"));
  EXPECT_TRUE(fails_with([&] { return file.view("head"); }, ErrorCode::BadFormat, {"\"head\""}));
}

TEST(TensorFile, ViewsOutliveIt) {
  const TensorView view = open_content(sample("weights.pth")).view("i32");
  EXPECT_EQ(view.to_floats(), std::vector<float>({0, 1, 2}));
}

}  // namespace
}  // namespace godwit
