// Inputs that could crash a parser or make it take too long, and how each must be refused.

#include <fmt/core.h>

#include "formats/archives.hpp"
#include "formats/samples.hpp"
#include "fuzz/targets.hpp"
#include "grammar/answers.hpp"
#include "server/ai00/state_cbor.hpp"

namespace godwit::fuzz {
namespace {
using namespace std::string_literals;
using enum ErrorCode;
using grammar::expect_fault;
using grammar::times;
using test::little_endian;

testing::AssertionResult refuses(void (*target)(std::string_view), const std::string& input,
                                 ErrorCode code, std::string_view cause) {
  return test::fails_with([&] { target(input); }, code, {cause});
}

struct CountingSource final : ByteSource {
  explicit CountingSource(std::string_view content) : inner(test::source_of(content)) {}

  [[nodiscard]] const std::string& name() const override { return inner->name(); }
  [[nodiscard]] std::uint64_t size() const override { return inner->size(); }
  [[nodiscard]] Bytes read_within(std::uint64_t offset, std::uint64_t length) const override {
    bytes_read += length;
    return inner->read(offset, length);
  }

  std::shared_ptr<const ByteSource> inner;
  mutable std::uint64_t bytes_read = 0;
};

std::string with_length(const std::string& text) { return little_endian(text.size(), 8) + text; }

std::string empty_tensor(std::string_view name, std::string_view shape = "0") {
  return fmt::format(R"("{}":{{"dtype":"F16","shape":[{}],"data_offsets":[0,0]}})", name, shape);
}

std::string gguf_start(std::uint64_t tensors, std::uint64_t keys) {
  return "GGUF" + little_endian(3, 4) + little_endian(tensors, 8) + little_endian(keys, 8);
}

TEST(PickleFindings, DamageThatLeavesAValidProgram) {
  std::string content = test::sample("weights.pth");
  content.replace(content.find("f32"), 3, "f33");
  EXPECT_TRUE(refuses(fuzz_pickle, content, BadFormat, "data.pkl does not match its checksum"));
}

TEST(PickleFindings, AValueForEveryByte) {
  EXPECT_TRUE(
      refuses(fuzz_pickle, std::string(3 << 20, '(') + '.', Unsupported, "2097152 opcodes"));
}

TEST(PickleFindings, OneLongStringUnderManyKeys) {
  std::string program = test::pickled_storage(128) + "}" +
                        test::pickled_text(std::string(1024, 'a')) + "q\0030(" +
                        test::pickled_text("w") + test::pickled_tensor({128});
  for (int key = 0; key < 70'000; ++key) program.append("J" + little_endian(key, 4)).append("h\3");
  const std::string file =
      test::zip_of({{"data.pkl", program + "u."}, {"data/w", times(256, "=")}});
  EXPECT_LE(test::open_content(file).metadata.size(), 4096);
}

TEST(PickleFindings, ManyTensorsOfOneStorage) {
  const auto with_tensors = [](int count) {
    std::string program = test::pickled_storage(128) + "}(K\xff" + test::pickled_tensor({128});
    program += "q\3";
    for (int key = 1; key < count; ++key) program.append("K" + little_endian(key, 1)).append("h\3");
    return program + "u.";
  };
  EXPECT_NO_THROW(fuzz_pickle(with_tensors(2)));
  EXPECT_TRUE(refuses(fuzz_pickle, with_tensors(100), Unsupported, "share their storage"));
}

TEST(PickleFindings, ManyEndsThatEachClaimTheDirectory) {
  std::map<std::string, std::string> members;
  for (int i = 0; i < 1000; ++i) members[std::to_string(i) + std::string(1000, 'a')] = "";
  const std::string zip = test::zip_of(members);
  const std::string file = zip + times(2000, zip.substr(zip.rfind("PK\5\6")));
  // libzip 1.7 would read the directory again for each end, 2 GB in all. 1.11 takes the first.
  EXPECT_TRUE(refuses(fuzz_pickle, file, BadFormat, "33554432 bytes to read") ||
              refuses(fuzz_pickle, file, BadFormat, "no data.pkl"));
  const auto source = std::make_shared<CountingSource>(file);
  EXPECT_THROW(open_tensor_file(source), Error);
  EXPECT_LT(source->bytes_read, 33 << 20);
}

TEST(SafetensorsFindings, JsonOfManyValues) {
  const std::string deep = std::string(2 << 20, '[');
  EXPECT_TRUE(
      refuses(fuzz_safetensors, with_length(R"({"a":)" + deep), BadFormat, "1048576 values"));
  EXPECT_TRUE(refuses(fuzz_safetensors, R"({"weight_map":)" + deep, BadFormat, "1048576 values"));
  EXPECT_NO_THROW(fuzz_safetensors(with_length(R"({"__metadata__":{"a":"\")" + deep + "\"}}")));
}

TEST(SafetensorsFindings, FusedVectorsWithNoRowsOfAHugeWidth) {
  const std::string tensor = empty_tensor("model.layers.0.attn.x_x", "0,4611686018427387904");
  EXPECT_TRUE(refuses(fuzz_safetensors, with_length('{' + tensor + '}'), BadFormat, "6 rows"));
}

TEST(SafetensorsFindings, ANameThatDrivesATerminal) {
  const std::string model = test::container_sample("v4.safetensors");
  const std::string tensor = empty_tensor(R"(blocks.0.\u001b[2J)");
  EXPECT_TRUE(refuses(fuzz_safetensors, little_endian(0, 8) + '{' + tensor + ',' + model.substr(9),
                      Unsupported, R"(the tensor "blocks.0.\x1b[2J")"));
}

TEST(SafetensorsFindings, ThousandsOfLayers) {
  std::string header = R"({"emb.weight":{"dtype":"F16","shape":[1,1],"data_offsets":[0,2]})";
  for (int layer = 0; layer < 2000; ++layer)
    header.append(",").append(empty_tensor(fmt::format("blocks.{}.att.time_first", layer)));
  EXPECT_TRUE(refuses(fuzz_safetensors, with_length(header + '}') + "==", Unsupported,
                      "2000 layers, and the limit is 512"));
}

/// A file of a terabyte, of which only the start may be read.
class HugeSource final : public ByteSource {
 public:
  explicit HugeSource(const std::string& start)
      : start_(test::source_of(start + std::string(8192, '\0'))) {}

  [[nodiscard]] const std::string& name() const override { return start_->name(); }
  [[nodiscard]] std::uint64_t size() const override { return std::uint64_t{1} << 40; }

 private:
  [[nodiscard]] Bytes read_within(std::uint64_t offset, std::uint64_t length) const override {
    return start_->read(offset, length);
  }

  std::shared_ptr<const ByteSource> start_;
};

TEST(GgmlFindings, ADamagedLengthThatLiesWithinTheFile) {
  const std::string rwkv_cpp = "fmgg" + little_endian(101, 24) + little_endian(1U << 31, 8);
  for (const std::string& start : {gguf_start(0, 1) + little_endian(1ULL << 36, 8), rwkv_cpp}) {
    EXPECT_TRUE(
        test::fails_with([&] { return open_tensor_file(std::make_shared<HugeSource>(start)); },
                         BadFormat, {"100000000 bytes of text"}));
  }
}

TEST(GgmlFindings, ManyTensors) {
  EXPECT_TRUE(refuses(fuzz_gguf, gguf_start(70'000, 0), BadFormat, "the limit is 65536"));
  std::string file = "fmgg" + little_endian(101, 20);
  for (int i = 0; i < 70'000; ++i)
    file.append(4, '\0').append(little_endian(4, 8)).append(little_endian(i, 8));
  EXPECT_TRUE(refuses(fuzz_rwkv_cpp, file, BadFormat, "the limit is 65536"));
}

// Looking the key up for each item would outlast the test's time limit.
TEST(GgmlFindings, ALongListUnderALongKey) {
  constexpr std::size_t kItems = 1 << 20;
  const std::string key(16 << 20, 'k');
  const std::string file = gguf_start(0, 1) + with_length(key) + little_endian(9, 4) +
                           little_endian(8, 4) + little_endian(kItems, 8 + 8 * kItems);
  EXPECT_EQ(test::open_content(file).lists.at(key).size(), kItems);
}

TEST(SavedFindings, CborThatNestsWithoutEnd) {
  for (const char opening : {'\x5f', '\x7f', '\x81', '\x9f', '\xa1', '\xbf', '\xc0'})
    EXPECT_FALSE(server::ai00::parse_cbor_state(std::string(1 << 20, opening)));
  EXPECT_FALSE(
      server::ai00::parse_cbor_state("\xa1\x64"
                                     "data\x5b" +
                                     std::string(12, '\xff')));
  const auto state = server::ai00::parse_cbor_state(
      "\xbf\x65shape\x9f\x19\x01\x02\xff\x64"
      "data\x44\0\0\x80\x3f\xff"s);
  ASSERT_TRUE(state);
  EXPECT_EQ(state->shape, Shape{258});
  EXPECT_EQ(state->values, std::vector{1.0F});
}

TEST(VocabularyFindings, APieceThatMakesEncodingQuadratic) {
  const std::string piece(1025, 'a');
  const std::string bpe = R"({"pre_tokenizer":{"type":"ByteLevel"},"model":{"merges":[],"vocab":)";
  const Inputs files{"1 '" + piece + "' 1025", R"({"1":")" + piece + "\"}",
                     bpe + "{\"" + piece + "\":1}}}"};
  for (const std::string& file : files) {
    EXPECT_TRUE(refuses(fuzz_vocabulary, file, BadFormat, "1025 bytes, and the limit is 1024"));
  }
  EXPECT_TRUE(test::fails_with([&] { return piece_tokenizer("inside", {piece}); }, BadFormat,
                               {"the limit is 1024"}));
  EXPECT_EQ(piece_tokenizer("inside", {piece.substr(1)})->piece(0).size(), 1024);
}

TEST(VocabularyFindings, JsonOfManyValues) {
  EXPECT_TRUE(refuses(fuzz_vocabulary, R"({"added_tokens":)" + std::string(5 << 20, '['), BadFormat,
                      "4194304 values"));
}

TEST(RegexFindings, AnAnchorBehindMuchTextAndManyOptions) {
  expect_fault(
      Grammar::regex(times(50, "(") + times(50'000, "a") + '$' + times(50, ')' + times(70, "??"))),
      {"steps to compile"});
}

TEST(SchemaFindings, ObjectsThatAreCopiedAtEveryDepth) {
  std::string members;
  for (int i = 0; i < 64; ++i) members += fmt::format(R"(,"x-{}":0)", i);
  expect_fault(Grammar::json_schema(times(120, R"({"x-":)") + '[' + times(200'000, "[],") + "0]" +
                                    times(120, members + '}')),
               {"steps to compile"});
}

TEST(SchemaFindings, LongNumbersDeepInAConstant) {
  expect_fault(Grammar::json_schema(R"({"type":"null","const":)" + times(120, "[") +
                                    times(4000, "1e308,") + '0' + times(120, "]") + '}'),
               {"steps to compile"});
}

TEST(SchemaFindings, APointerOfManyEscapes) {
  expect_fault(Grammar::json_schema(R"({"$ref":"#/)" + times(400'000, "~0") + "\"}"),
               {"steps to compile"});
}

TEST(SchemaFindings, LongTextsThatEveryPairOfOptionsCompares) {
  const std::string text = '"' + times(400'000, "a") + '"';
  const std::string options = R"("oneOf":[)" + times(200, "{},") + "{}]}";
  expect_fault(Grammar::json_schema(fmt::format(
                   R"({{"const":{0},"enum":[{0}],"allOf":[{{"enum":[]}}],{1})", text, options)),
               {"steps to compile"});
  expect_fault(
      Grammar::json_schema(fmt::format(
          R"({{"type":"object","required":[{0}],"properties":{{{0}:false}},{1})", text, options)),
      {"steps to compile"});
}

TEST(SchemaFindings, ANameThatDrivesATerminal) {
  expect_fault(Grammar::json_schema(R"({"properties":{"\u001b[2J":1}})"), {"#/properties/?[2J"});
}

TEST(RequestFindings, AStateIdThatEveryInputCopies) {
  EXPECT_TRUE(refuses(fuzz_request,
                      R"(/v1/embeddings {"input":"a","state":")" + times(2000, "a") + "\"}",
                      InvalidArgument, "state must be the id of a state"));
}

TEST(RequestFindings, ANameThatIsMadeOfSlots) {
  const std::string input =
      fmt::format(R"(/api/oai/chat/completions {{"messages":[{{"role":"user","content":""}}],)"
                  R"("names":{{"user":"{}"}},"template":{{"record":"{}","prefix":"","sep":""}}}})",
                  times(100, "{content}"), times(10, "{role}"));
  EXPECT_TRUE(refuses(fuzz_request, input, InvalidArgument, "8192 bytes with a name filled in"));
}

}  // namespace
}  // namespace godwit::fuzz
