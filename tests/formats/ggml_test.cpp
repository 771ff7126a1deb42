// GGUF, rwkv.cpp's files, and the blocks that both hold.

#include <cstring>

#include "formats/samples.hpp"
#include "support/errors.hpp"

namespace godwit {
namespace {
using namespace std::string_literals;
using test::container_sample;
using test::fails_with;
using test::open_content;

template <class T>
auto opening_with(std::string content, std::size_t offset, T value) {
  std::memcpy(&content.at(offset), &value, sizeof value);
  return [content] { return open_content(content); };
}

std::size_t end_of(const std::string& content, std::string_view text) {
  return content.find(text) + text.size();
}

/// A file of rwkv.cpp with one tensor, "w".
std::string rwkv_cpp_file(int version, int type, const Shape& shape, std::string_view data) {
  std::vector<std::int32_t> numbers{0x67676d66, version, 0, 0, 0, 0, 2, 1, type};
  numbers.push_back(static_cast<std::int32_t>(shape[1]));
  numbers.push_back(static_cast<std::int32_t>(shape[0]));
  return std::string(Bytes::own(numbers).text()) + "w" + std::string(data);
}

TEST(GgmlBlocks, DecodeToWhatTheGgufPackageGives) {
  const TensorFile file = open_content(container_sample("blocks.gguf"));
  const TensorFile expected = open_content(container_sample("blocks.safetensors"));
  ASSERT_EQ(file.tensors.size(), 13);
  for (const auto& [name, entry] : file.tensors) {
    SCOPED_TRACE(name);
    const TensorView values = expected.view(name);
    EXPECT_EQ(entry.type_name(), name);
    test::expect_tensor(file, name, entry.dtype, values.shape, values.to_floats());
    if (!entry.blocks) continue;
    // The 4-bit and 6-bit factors of the K types take a byte each.
    EXPECT_LE(row_bytes(*entry.blocks, entry.shape[1]) * entry.shape[0], entry.length * 6 / 5);
  }
}

TEST(Gguf, ReadsEveryTypeOfKeyAndItsOwnAlignment) {
  const TensorFile file = open_content(container_sample("keys.gguf"));
  for (const char* key : {"int8", "int16", "int32", "int64"}) EXPECT_EQ(file.number(key), -2);
  for (const char* key : {"uint8", "uint16", "uint32", "uint64"}) EXPECT_EQ(file.number(key), 200);
  for (const char* key : {"float32", "float64"}) EXPECT_EQ(file.number(key), -2.5);
  EXPECT_EQ(file.number("bool"), 1);
  EXPECT_EQ(file.number("absent"), std::nullopt);
  EXPECT_EQ(file.text("general.architecture"), "none");
  EXPECT_EQ(file.lists.at("strings"), (std::vector{"a"s, ""s, "bc"s}));
  test::expect_tensor(file, "counting", DType::F32, {2, 8},
                      {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15});
}

TEST(Gguf, NamesWhatItDoesNotRead) {
  const std::string content = container_sample("keys.gguf");
  const std::size_t type = end_of(content, "counting") + 4 + 16;
  EXPECT_TRUE(fails_with(opening_with(content, type, 20), ErrorCode::Unsupported,
                         {"counting", "IQ4_NL", "Q4_0"}));
  EXPECT_TRUE(fails_with(opening_with(content, type, 39), ErrorCode::Unsupported, {"MXFP4"}));
  EXPECT_TRUE(fails_with(opening_with(content, type, 99), ErrorCode::Unsupported, {"type 99"}));
  EXPECT_TRUE(fails_with(opening_with(content, 4, 4), ErrorCode::Unsupported, {"version 4"}));
  EXPECT_TRUE(
      fails_with(opening_with(content, 4, 3 << 24), ErrorCode::Unsupported, {"big-endian"}));
}

TEST(Gguf, ChecksSizesBeforeItAllocates) {
  const std::string content = container_sample("keys.gguf");
  const std::size_t sizes = end_of(content, "counting") + 4;
  // The numbers of tensors and of keys, a key's length, an array's, a tensor's sizes and its
  // offset.
  for (const std::size_t offset : std::vector<std::size_t>{
           8, 16, 24, end_of(content, "strings") + 8, sizes, sizes + 8, sizes + 20}) {
    for (const std::int64_t size : {1LL << 40, 1LL << 62, -1LL})
      EXPECT_TRUE(fails_with(opening_with(content, offset, size), ErrorCode::BadFormat, {"again"}))
          << offset;
  }
  EXPECT_TRUE(
      fails_with(opening_with(content, sizes + 16, 8), ErrorCode::BadFormat, {"Q8_0", "[2, 8]"}));
  EXPECT_TRUE(fails_with(opening_with(content, sizes + 20, 0), ErrorCode::BadFormat, {"overlaps"}));
  EXPECT_TRUE(fails_with(opening_with(content, end_of(content, "alignment") + 4, 0),
                         ErrorCode::BadFormat, {"alignment is 0"}));
}

TEST(RwkvCpp, HasItsOwnNumbersForTheTypes) {
  const TensorFile blocks = open_content(container_sample("blocks.gguf"));
  for (const auto& [name, type] : std::map<std::string, int>{
           {"Q4_0", 2}, {"Q4_1", 3}, {"Q5_0", 7}, {"Q5_1", 8}, {"Q8_0", 9}, {"Q4_K", 13}}) {
    const TensorEntry& entry = blocks.tensors.at(name);
    const Bytes data = blocks.source->read(entry.offset, entry.length);
    test::expect_tensor(open_content(rwkv_cpp_file(101, type, entry.shape, data.text())), "w",
                        DType::F32, entry.shape, blocks.view(name).to_floats());
  }
}

TEST(RwkvCpp, RefusesObsoleteBlocks) {
  const auto opening = [](int version, int type) {
    return
        [=] { return open_content(rwkv_cpp_file(version, type, {1, 32}, std::string(64, '\0'))); };
  };
  EXPECT_EQ(opening(100, 1)().tensors.size(), 1);
  EXPECT_TRUE(fails_with(opening(100, 2), ErrorCode::Unsupported, {"Q4_0", "version 100"}));
  EXPECT_TRUE(fails_with(opening(101, 5), ErrorCode::Unsupported, {"Q4_2"}));
  EXPECT_TRUE(fails_with(opening(1, 1), ErrorCode::Unsupported, {"version 1,"}));
}

TEST(RwkvCpp, APrefixIsTruncatedOrEndsWithATensor) {
  const std::string content = container_sample("v4.bin");
  std::size_t whole = 0;
  for (std::size_t length = 1; length <= content.size(); ++length) {
    const auto opening = [&] { return open_content(content.substr(0, length)); };
    if (fails_with(opening, ErrorCode::BadFormat, {"truncated", "again"})) continue;
    ASSERT_EQ(opening().tensors.size(), ++whole) << length;
  }
  EXPECT_EQ(whole, 24);
}

}  // namespace
}  // namespace godwit
