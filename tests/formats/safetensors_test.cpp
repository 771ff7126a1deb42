#include "formats/safetensors.hpp"

#include <numeric>

#include "base/file_source.hpp"
#include "formats/samples.hpp"
#include "support/errors.hpp"

namespace godwit {
namespace {
using test::expect_tensor;
using test::fails_with;
using test::open_content;

/// A file with this header, whose data is the halves 1, 2, 3 and 4.
std::string with_header(const std::string& header) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header +
         std::string("\x00\x3c\x00\x40\x00\x42\x00\x44", 8);
}

std::string entry(const std::string& name, const std::string& shape, const std::string& offsets) {
  return '"' + name + R"(":{"dtype":"F16","shape":)" + shape + R"(,"data_offsets":)" + offsets +
         '}';
}

TEST(Safetensors, ReadsAFileOfTheOfficialWriter) {
  const TensorFile file = open_content(test::sample("weights.safetensors"));
  EXPECT_EQ(file.container, Container::Safetensors);
  EXPECT_EQ(file.metadata.at("format"), "pt");
  test::expect_weights(file);
}

TEST(Safetensors, ReadsAHeaderOfAnyLength) {
  // Odd lengths leave the data unaligned, and 640 makes the file start as a pickle does.
  for (const std::size_t length : {100, 101, 102, 103, 640}) {
    std::string header = "{" + entry("w", "[3]", "[2,8]") + "}";
    header.resize(length, ' ');
    expect_tensor(open_content(with_header(header)), "w", DType::F16, {3}, {2, 3, 4});
  }
}

TEST(Safetensors, RefusesAHeaderThatContradictsItself) {
  const auto refuses = [](const std::string& members, std::string_view cause) {
    return fails_with([&] { return open_content(with_header("{" + members + "}")); },
                      ErrorCode::BadFormat, {cause});
  };
  EXPECT_TRUE(refuses("w", "not a JSON object"));
  EXPECT_TRUE(refuses(R"("w":7)", "no valid \"dtype\""));
  EXPECT_TRUE(refuses(R"("w":)" + std::string(200'000, '[') + std::string(200'000, ']'), "dtype"));
  EXPECT_TRUE(refuses(R"("__metadata__":{"a":1})", "map of strings"));
  EXPECT_TRUE(refuses(entry("w", "[-1]", "[0,2]"), "no valid \"shape\""));
  EXPECT_TRUE(refuses(entry("w", "[1.5]", "[0,2]"), "no valid \"shape\""));
  EXPECT_TRUE(refuses(entry("w", "[4294967296,4294967296]", "[0,0]"), "impossible shape"));
  EXPECT_TRUE(refuses(entry("w", "[1]", "[0,18446744073709551615]"), "no valid \"data_offsets\""));
  EXPECT_TRUE(refuses(entry("w", "[1]", "[0]"), "do not match"));
  EXPECT_TRUE(refuses(entry("w", "[1]", "[2,0]"), "do not match"));
  EXPECT_TRUE(refuses(entry("w", "[3]", "[0,8]"), "do not match"));
  EXPECT_TRUE(refuses(entry("w", "[5]", "[0,10]"), "truncated"));
  EXPECT_TRUE(refuses(entry("a", "[2]", "[0,4]") + "," + entry("b", "[2]", "[2,6]"), "overlaps"));
}

TEST(Safetensors, NamesAnElementTypeThatItDoesNotRead) {
  const std::string content =
      with_header(R"({"w":{"dtype":"F64","shape":[1],"data_offsets":[0,8]}})");
  EXPECT_TRUE(fails_with([&] { return open_content(content).view("w"); }, ErrorCode::Unsupported,
                         {"\"w\"", "F64"}));
}

TEST(WriteSafetensors, KeepsTypesAndValuesWhateverTheStrides) {
  const test::TemporaryFolder folder;
  for (const char* sample : {"weights.pth", "views.pth"}) {
    const TensorFile original = open_content(test::sample(sample));
    std::vector<NamedTensor> tensors;
    tensors.reserve(original.tensors.size());
    for (const auto& [name, _] : original.tensors) tensors.push_back({name, original.view(name)});
    write_safetensors(folder / "a", tensors, {{"note", "\"é\"\n"}});

    const TensorFile copy = open_tensor_file(file_source(folder / "a"));
    EXPECT_EQ(copy.metadata.at("note"), "\"é\"\n");
    EXPECT_EQ(copy.tensors.size(), tensors.size());
    for (const auto& [name, view] : tensors) {
      expect_tensor(copy, name, view.dtype, view.shape, view.to_floats());
      EXPECT_EQ(copy.tensors.at(name).offset % size_of(view.dtype), 0) << name;
    }
  }
}

TEST(WriteSafetensors, GathersMoreThanOneBlock) {
  std::vector<float> values(700 * 500);
  std::iota(values.begin(), values.end(), 0.0F);
  const NamedTensor tensor{
      "w", TensorView::contiguous(DType::F32, {700, 500}, Bytes::own(values)).transposed()};
  const test::TemporaryFolder folder;
  write_safetensors(folder / "a", {&tensor, 1});
  EXPECT_TRUE(open_tensor_file(file_source(folder / "a")).view("w").to_floats() ==
              tensor.view.to_floats());
}

TEST(WriteSafetensors, WritesNothingIfANameIsUnusable) {
  const test::TemporaryFolder folder;
  const auto view = TensorView::contiguous(DType::F32, {1}, Bytes::own(std::vector{1.0F}));
  const auto refuses = [&](const std::vector<NamedTensor>& tensors, std::string_view cause) {
    return fails_with([&] { write_safetensors(folder / "a", tensors); }, ErrorCode::InvalidArgument,
                      {cause});
  };
  EXPECT_TRUE(refuses({{"w", view}, {"w", view}}, "\"w\" is taken"));
  EXPECT_TRUE(refuses({{"__metadata__", view}}, "is taken"));
  EXPECT_TRUE(refuses({{"\xff", view}}, "not UTF-8"));
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

}  // namespace
}  // namespace godwit
