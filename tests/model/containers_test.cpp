#include "model/containers.hpp"

#include <algorithm>
#include <cmath>

#include "base/file_source.hpp"
#include "formats/hugging_face.hpp"
#include "model/name_table.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/models.hpp"
#include "support/sources.hpp"

namespace godwit::test {
namespace {
namespace fs = std::filesystem;

fs::path sample(const std::string& name) { return source_path("tests/data/containers") / name; }
TensorFile file_at(const fs::path& path) { return open_tensor_file(file_source(path)); }
std::vector<float> values_of(const Checkpoint& checkpoint, std::string_view name) {
  return checkpoint.at(name).open().to_floats();
}

/// Each fixture that is no plain `.pth`, and the model that it holds.
const std::map<std::string, std::string>& converted_fixtures() {
  static const std::map<std::string, std::string> fixtures{
      {"models/rand-v4-views.pth", "rand-v4"},
      {"models/rand-v4.st", "rand-v4"},
      {"models/rand-v5.1-gate.st", "rand-v5.1-gate"},
      {"models/tiny-v5.2.st", "tiny-v5.2"},
      {"models/rand-v6.st", "rand-v6"},
      {"models/rand-v6.gguf", "rand-v6"},
      {"models/rand-v7.st", "rand-v7"},
      {"models/tiny-v7.st", "tiny-v7"},
      {"models/rand-v7.gguf", "rand-v7"},
      {"models/rand-v7-fla/model.safetensors", "rand-v7"},
      {"rwkv.cpp/tiny-rwkv-7v0-834K-FP16.bin", "tiny-v7"}};
  return fixtures;
}

void expect_same_tensors(const Checkpoint& actual, const Checkpoint& official, double limit = 0) {
  EXPECT_EQ(actual.tensors().size(), official.tensors().size());
  for (const auto& [name, tensor] : official.tensors()) {
    EXPECT_EQ(actual.at(name).shape, tensor.shape) << name;
    EXPECT_TRUE(all_near(values_of(actual, name), values_of(official, name), limit)) << name;
  }
}

TEST(Layouts, GiveTheTensorsOfThePth) {
  REQUIRE_FIXTURES();
  for (const auto& [file, model] : converted_fixtures()) {
    // The others' values were rounded to fp16, or repeated over a head.
    if (!model.starts_with("rand") || model == "rand-v5.1-gate") continue;
    SCOPED_TRACE(file);
    // Halving cost this file the last bit of its subnormal numbers.
    const double limit = file.ends_with("v6.gguf") ? 0x1p-24 : 0;
    expect_same_tensors(checkpoint_at(fixture_path(file)),
                        checkpoint_at(fixture_path("models/" + model + ".pth")), limit);
  }
}

TEST(Layouts, NameTablesGoBothWays) {
  REQUIRE_FIXTURES();
  for (const auto& [file, table] :
       std::map<std::string, NameTable>{{"rand-v6.gguf", gguf_names(6)},
                                        {"rand-v7.gguf", gguf_names(7)},
                                        {"rand-v7-fla/model.safetensors", fla_names()}}) {
    const TensorFile stored = file_at(fixture_path("models/" + file));
    const Unwrapped network = unwrap({&stored, 1});
    for (const auto& [name, entry] : network.files[0].tensors) {
      const Renamed official = table.to_official(name).value();
      EXPECT_EQ(table.to_stored(official.name).value().name, name);
      EXPECT_EQ(table.to_stored(official.name).value().transposed, official.transposed);
    }
  }
}

TEST(Layouts, OlderFlaFilesFuseTheMixVectors) {
  REQUIRE_FIXTURES();
  const TensorFile apart = file_at(fixture_path("models/rand-v7-fla/model.safetensors"));
  std::vector<NamedTensor> tensors;
  for (const auto& [name, entry] : apart.tensors) {
    if (name.find("attn.x_") == std::string::npos) tensors.push_back({name, apart.view(name)});
    if (!name.ends_with("attn.x_r")) continue;
    const std::string stem = name.substr(0, name.size() - 1);
    std::vector<float> rows;
    for (const char letter : std::string_view("rwkvag"))
      std::ranges::copy(apart.view(stem + letter).to_floats(), std::back_inserter(rows));
    tensors.push_back({stem + 'x', TensorView::contiguous(DType::F32, {6, 128}, Bytes::own(rows))});
  }
  const TemporaryFolder folder;
  write_safetensors(folder / "fused", tensors);
  TensorFile fused = file_at(folder / "fused");
  expect_same_tensors(read_checkpoint(fused), checkpoint_at(fixture_path("models/rand-v7.pth")));

  fused.tensors.at("model.layers.1.attn.x_x").shape = {5, 128};
  EXPECT_TRUE(fails_with([&] { return read_checkpoint(fused); }, ErrorCode::BadFormat,
                         {"blocks.1.", "6 rows", "[5, 128]"}));
}

TEST(Layouts, RwkvCppAndPlainDumpsAgreeForEveryVersion) {
  for (const std::string version : {"v4", "v5.1-nogate", "v5.1-gate", "v5.2", "v6"}) {
    const TensorFile official = file_at(sample(version + ".safetensors"));
    for (const char* extension : {".bin", ".safetensors"}) {
      SCOPED_TRACE(version + extension);
      const Checkpoint checkpoint = checkpoint_at(sample(version + extension));
      EXPECT_EQ(checkpoint.tensors().size(), official.tensors.size());
      for (const auto& [name, entry] : official.tensors) {
        std::vector<float> actual = values_of(checkpoint, name);
        std::vector<float> expected = official.view(name).to_floats();
        // Decays that saturated in the converter cannot come back, but their effect must.
        for (std::size_t i = 0; name.ends_with("time_decay") && i < actual.size(); ++i) {
          EXPECT_TRUE(std::isfinite(std::exp(actual[i])) ||
                      extension == std::string(".safetensors"));
          EXPECT_TRUE(std::isfinite(actual[i]));
          for (float* value : {&actual[i], &expected.at(i)}) *value = std::exp(-std::exp(*value));
        }
        EXPECT_EQ(checkpoint.at(name).shape, entry.shape) << name;
        EXPECT_TRUE(all_near(actual, expected, 1e-6)) << name;
      }
    }
  }
}

TEST(Layouts, GgufsRescaleIsUndoneOnPackedScalesToo) {
  const TensorFile file = file_at(sample("v6-quantised.gguf"));
  const Checkpoint checkpoint = read_checkpoint(file);
  for (const auto& [name, factor] :
       std::map<std::string, float>{{"blocks.0.att.output.weight", 1},
                                    {"blocks.0.ffn.value.weight", 1},
                                    {"blocks.1.att.key.weight", 1},
                                    {"blocks.1.att.output.weight", 2},
                                    {"blocks.1.ffn.value.weight", 2}}) {
    std::vector<float> expected = file.view(gguf_names(6).to_stored(name).value().name).to_floats();
    for (float& value : expected) value *= factor;
    EXPECT_EQ(values_of(checkpoint, name), expected) << name;

    const Checkpoint::Tensor& tensor = checkpoint.at(name);
    const Checkpoint::Quantised& quantised = tensor.quantised.value();
    const std::int64_t columns = tensor.shape[1];
    const std::int64_t stride = row_bytes(quantised.encoding, columns);
    std::vector<std::byte> rows(2 * stride);
    quantised.read(tensor.shape[0] - 2, rows);
    std::vector<float> last(columns);
    decode_row(quantised.encoding, &rows[stride], last);
    EXPECT_TRUE(all_near(last, std::span(expected).last(columns), 0)) << name;
  }
}

TEST(Layouts, GgufOfAnotherNetworkIsRefused) {
  const auto reading_with = [](const char* key, const char* value) {
    TensorFile file = file_at(sample("v6-quantised.gguf"));
    file.metadata[key] = value;
    return [file] { return read_checkpoint(file); };
  };
  EXPECT_TRUE(fails_with(reading_with("general.architecture", "rwkv6qwen2"), ErrorCode::Unsupported,
                         {"rwkv6qwen2"}));
  EXPECT_TRUE(fails_with(reading_with("rwkv6.attention.layer_norm_epsilon", "1e-06"),
                         ErrorCode::Unsupported, {"1e-06", "1e-05"}));
  EXPECT_TRUE(fails_with(reading_with("split.count", "2"), ErrorCode::Unsupported, {"--merge"}));
  for (const char* size : {"0", "-1", "1e30", "5", "many"})
    EXPECT_TRUE(
        fails_with(reading_with("rwkv6.wkv.head_size", size), ErrorCode::BadFormat, {"again"}))
        << size;
}

TEST(Layouts, AConfigOfAnotherNetworkIsRefused) {
  for (const auto& [config, cause] : std::map<std::string, std::string>{
           {R"({"model_type": "llama"})", "llama"},
           {R"({"model_type": "rwkv6"})", ".pth"},
           {R"({"model_type": "rwkv7", "attn": {"layers": [1]}})", "hybrid"},
           {R"({"model_type": "rwkv7", "hidden_act": "swish"})", "swish"},
           {R"({"model_type": "rwkv7", "norm_eps": 1e-6})", "epsilon"},
           {R"({"model_type": "rwkv", "layer_norm_epsilon": 1e-6})", "epsilon"}}) {
    const auto source = source_of(config);
    EXPECT_TRUE(fails_with([&] { check_hugging_face_config(*source, Layout::Fla); },
                           ErrorCode::Unsupported, {cause}));
  }
  check_hugging_face_config(
      *source_of(R"({"model_type": "rwkv7", "attn": null, "norm_eps": 1e-05})"), Layout::Fla);
}

TEST(Gguf, TheEndTokenComesFromTheMetadataHoweverItIsSpelt) {
  const auto with = [](const char* end, std::vector<std::string> types) {
    TensorFile file{.container = Container::Gguf, .source = source_of("")};
    file.metadata = {{"tokenizer.ggml.model", "rwkv"}, {"tokenizer.ggml.eos_token_id", end}};
    file.lists["tokenizer.ggml.tokens"] = {"<|end|>", "a", "<s>"};
    if (!types.empty()) file.lists["tokenizer.ggml.token_type"] = std::move(types);
    return std::pair(end_token_of(file).value_or(-1), gguf_vocabulary(file));
  };
  using Expected = std::pair<TokenId, std::vector<std::string>>;
  EXPECT_EQ(with("0", {"3", "1", "1"}), Expected(0, {"", "a", "<s>"}));
  EXPECT_EQ(with("0", {}), Expected(0, {"", "a", "<s>"}));
  EXPECT_EQ(with("2", {"1", "1", "3"}), Expected(2, {"<|end|>", "a", ""}));
  EXPECT_EQ(with("1", {"3", "1", "1"}), Expected(0, {"", "a", "<s>"}));
}

RUN_ON_EVERY_DEVICE(Containers);

TEST_P(Containers, FixturesMeetTheirGoldens) {
  REQUIRE_FIXTURES();
  for (const auto& [file, model] : converted_fixtures()) {
    SCOPED_TRACE(file);
    // This one loses much in the file's fp16.
    const Tolerance tolerance =
        model == "tiny-v5.2" ? Tolerance{0.3, 0.06} : Tolerance::of(Precision::Fp32);
    expect_agreement(load_model(checkpoint_at(fixture_path(file)), device(), {Precision::Fp32}),
                     Expected::from_golden(fixture_path("goldens/" + model + ".safetensors")),
                     tolerance, {256});
  }
}

TEST_P(Containers, ShardsGiveTheLogitsOfTransformers) {
  const Expected expected = Expected::from_golden(sample("transformers-golden.safetensors"));
  for (const fs::path& index : {sample("transformers/model.safetensors.index.json"),
                                sample("transformers-bin/pytorch_model.bin.index.json")}) {
    std::vector<TensorFile> shards;
    for (const std::string& name : read_shard_names(*file_source(index)))
      shards.push_back(file_at(index.parent_path() / name));
    ASSERT_GT(shards.size(), 1);
    Runtime runtime(load_model(read_unwrapped("v4", unwrap(shards)), device(), {Precision::Fp32}),
                    {1, 7});
    EXPECT_TRUE(all_near(run_all(runtime, {{sequence_of(0, expected.tokens)}}).front(),
                         expected.logits, Tolerance::of(Precision::Fp32).logits));
  }
}

TEST_P(Containers, AQuantisedGgufRunsAsItsDecodedWeights) {
  const Checkpoint quantised = checkpoint_at(sample("v6-quantised.gguf"));
  reference::Tensors decoded;
  for (const auto& [name, tensor] : quantised.tensors()) {
    const std::vector<float> values = values_of(quantised, name);
    decoded[name] = {tensor.shape, {values.begin(), values.end()}};
  }
  const Expected expected = Expected::from_reference(decoded, random_tokens(40, 32, 1));
  for (const Precision precision : {Precision::Fp32, Precision::Fp16}) {
    const LoadedModel model = load_model(quantised, device(), {precision});
    EXPECT_EQ(std::ranges::count_if(model.definition.program.weights, is_quantised,
                                    &WeightSpec::encoding),
              16);
    expect_agreement(model, expected, Tolerance::of(precision), {1, 32});
  }
}

}  // namespace
}  // namespace godwit::test
