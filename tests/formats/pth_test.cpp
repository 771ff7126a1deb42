#include "base/error.hpp"
#include "base/file_source.hpp"
#include "formats/samples.hpp"
#include "support/errors.hpp"

namespace godwit {
namespace {
using namespace std::string_view_literals;
using test::expect_tensor;
using test::fails_with;
using test::open_content;
using test::sample;

using Entries = decltype(TensorFile::metadata);

/// weights.pth with the first `before` overwritten, as if it had been saved without checksums.
TensorFile open_patched(std::string_view before, std::string_view after) {
  std::string content = sample("weights.pth");
  content.replace(content.find("PK\1\2") + 16, 4, 4, '\0');
  return open_content(content.replace(content.find(before), after.size(), after));
}

TEST(Pth, ReadsEveryElementType) {
  for (const char* name : {"weights.pth", "protocol4.pth", "zip64.pth"}) {
    SCOPED_TRACE(name);
    const TensorFile file = open_content(sample(name));
    EXPECT_EQ(file.container, Container::Pth);
    EXPECT_TRUE(file.metadata.empty());
    test::expect_weights(file);
  }
}

TEST(Pth, ReadsViewsOfOneStorage) {
  const TensorFile file = open_content(sample("views.pth"));
  expect_tensor(file, "offset", DType::BF16, {3}, {3, 4, 5});
  expect_tensor(file, "stepped", DType::BF16, {3}, {1, 4, 7});
  expect_tensor(file, "transposed", DType::BF16, {3, 2}, {0, 3, 1, 4, 2, 5});
  expect_tensor(file, "permuted", DType::BF16, {2, 2, 2}, {1, 5, 13, 17, 2, 6, 14, 18});
  expect_tensor(file, "expanded", DType::BF16, {2, 2}, {7, 8, 7, 8});
  expect_tensor(file, "odd_unit_stride", DType::BF16, {1, 2}, {5, 6});
  expect_tensor(file, "scalar", DType::BF16, {}, {23});
  expect_tensor(file, "empty", DType::F32, {0, 3}, {});
  EXPECT_EQ(file.view("odd_unit_stride").strides, Shape({2, 1}));
}

TEST(Pth, NamesNestedValuesByTheirPaths) {
  const TensorFile file = open_content(sample("training.pth"));
  EXPECT_EQ(file.tensors.size(), 1);
  expect_tensor(file, "state_dict.weight", DType::F32, {1, 2}, {0, 1});
  EXPECT_TRUE(file.unreadable.contains("optimizer_states.0.step"));
  EXPECT_TRUE(file.unreadable.contains("rng"));
  EXPECT_EQ(file.metadata, Entries({{"epoch", "3"},
                                    {"tokens", "-1099511627776"},
                                    {"rate", "0.25"},
                                    {"done", "True"},
                                    {"note", "None"}}));
}

TEST(Pth, ChecksAStorageWhicheverOfItsViewsWereRead) {
  const std::string good = sample("views.pth");
  const std::uint64_t start = open_content(good).tensors.at("transposed").offset;
  for (int damaged = -1; damaged < 48; ++damaged) {
    std::string content = good;
    if (damaged >= 0) content[start + damaged] ^= 1;
    const TensorFile file = open_content(content);
    for (const char* name : {"stepped", "offset", "scalar"}) std::ignore = file.view(name);
    if (damaged < 0) {
      EXPECT_NO_THROW(file.verify());
    } else {
      EXPECT_TRUE(fails_with([&] { file.verify(); }, ErrorCode::BadFormat, {"checksum"}))
          << damaged;
    }
  }
}

TEST(Pth, KeepsOtherValuesAsMetadata) {
  const TensorFile file = open_content(sample("converted.pth"));
  expect_tensor(file, "w", DType::F32, {2}, {0, 1});
  EXPECT_EQ(file.metadata, Entries({{"_strategy", "cuda fp16"}, {"_rescale_layer", "6"}}));
}

TEST(Pth, NamesWhatItDoesNotRead) {
  const auto refuses = [](std::string_view name, ErrorCode code,
                          std::initializer_list<std::string_view> parts) {
    return fails_with([&] { return open_content(sample(name)).view("w"); }, code, parts);
  };
  EXPECT_TRUE(refuses("legacy.pth", ErrorCode::Unsupported, {"before 2020", "torch.save"}));
  EXPECT_TRUE(refuses("compressed.pth", ErrorCode::Unsupported, {"compressed", "zip -0"}));
  EXPECT_TRUE(refuses("call.pth", ErrorCode::BadFormat, {"no dictionary of tensors"}));
  EXPECT_TRUE(refuses("double.pth", ErrorCode::Unsupported, {"\"w\"", "DoubleStorage", "fp32"}));
  EXPECT_TRUE(refuses("list.pth", ErrorCode::BadFormat, {"no tensor \"w\""}));
  EXPECT_TRUE(refuses("other.zip", ErrorCode::BadFormat, {"no PyTorch checkpoint", "notes.txt"}));
}

TEST(Pth, RefusesAPickleThatContradictsTheArchive) {
  const auto refuses = [](std::string_view before, std::string_view after, std::string_view cause) {
    return fails_with([&] { return open_patched(before, after); }, ErrorCode::BadFormat, {cause});
  };
  EXPECT_TRUE(
      refuses("X\x01\0\0\0"
              "0"sv,
              "X\x01\0\0\0"
              "9"sv,
              "data/9\" is missing"));
  EXPECT_TRUE(refuses("K\x06t", "K\x07t", "should hold 7 BF16 elements but has 12 bytes"));
  EXPECT_TRUE(refuses("K\x02K\x03\x86", "K\x03K\x03\x86", "does not fit"));
  EXPECT_TRUE(refuses("K\x02K\x03\x86", "K\x02N\x85\x86", "\"bf16\" is malformed"));
  EXPECT_TRUE(refuses("f32", "f16", "two tensors named \"f16\""));
}

/// Counts what is read, and fails past a budget.
class MeteredSource final : public ByteSource {
 public:
  MeteredSource(std::shared_ptr<const ByteSource> inner, std::uint64_t budget)
      : inner_(std::move(inner)), left_(budget) {}

  [[nodiscard]] const std::string& name() const override { return inner_->name(); }
  [[nodiscard]] std::uint64_t size() const override { return inner_->size(); }

 private:
  [[nodiscard]] Bytes read_within(std::uint64_t offset, std::uint64_t length) const override {
    if (length > left_) fail(ErrorCode::Io, "the budget is spent");
    left_ -= length;
    return inner_->read(offset, length);
  }

  std::shared_ptr<const ByteSource> inner_;
  mutable std::uint64_t left_;
};

TEST(Pth, PassesOnTheErrorsOfItsSource) {
  const auto source = test::source_of(sample("weights.pth"));
  for (std::uint64_t budget = 0;; budget += 7) {
    try {
      EXPECT_EQ(open_tensor_file(std::make_shared<MeteredSource>(source, budget)).tensors.size(),
                4);
      break;
    } catch (const Error& error) {
      ASSERT_STREQ(error.what(), "the budget is spent");
    }
  }
}

TEST(Pth, ReadsLittleOfALargeFileToOpenIt) {
  REQUIRE_FIXTURES();
  const auto source = file_source(test::fixture_path("models/rand-v7-wide.pth"));
  const auto metered = std::make_shared<MeteredSource>(source, source->size() / 20);
  EXPECT_EQ(open_tensor_file(metered).tensors.at("emb.weight").shape, Shape({256, 256}));
}

TEST(Pth, AgreesWithOtherContainersOfTheSameModel) {
  REQUIRE_FIXTURES();
  const auto open = [](std::string_view name) {
    return open_tensor_file(file_source(test::fixture_path("models") / name));
  };
  const TensorFile plain = open("rand-v4.pth");
  for (const char* other : {"rand-v4-views.pth", "rand-v4.st"}) {
    const TensorFile file = open(other);
    ASSERT_EQ(file.tensors.size(), plain.tensors.size());
    for (const auto& [name, entry] : plain.tensors) {
      EXPECT_EQ(file.view(name).shape, entry.shape) << other << ' ' << name;
      EXPECT_TRUE(file.view(name).to_floats() == plain.view(name).to_floats())
          << other << ' ' << name;
    }
  }
}

}  // namespace
}  // namespace godwit
