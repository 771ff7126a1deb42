// Saved models, and the exports for other engines.

#include "model/adapting.hpp"
#include "model/containers.hpp"
#include "model/export.hpp"
#include "model/fingerprint.hpp"
#include "model/saved_model.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/sources.hpp"

namespace godwit::test {
namespace {

using reference::Version;

RUN_ON_EVERY_DEVICE(SavedModels);

std::vector<std::string> byte_pieces() {
  std::vector<std::string> pieces(256);
  for (int byte = 0; byte < 256; ++byte) pieces[byte] = {static_cast<char>(byte)};
  return pieces;
}

void expect_written_alike(const TensorFile& ours, const TensorFile& theirs) {
  EXPECT_EQ(ours.tensors.size(), theirs.tensors.size());
  for (const auto& [name, entry] : theirs.tensors) {
    const TensorView view = ours.view(name);
    EXPECT_EQ(view.dtype, entry.dtype) << name;
    EXPECT_EQ(view.shape, entry.shape) << name;
    EXPECT_TRUE(view.bytes.text() == theirs.view(name).bytes.text()) << name;
  }
}

TEST_P(SavedModels, GiveIdenticalLogitsForEveryVersionAndScheme) {
  const TemporaryFolder folder;
  const std::vector<TokenId> tokens = random_tokens(12, kOddSizes.vocab, 1);
  for (const Version version : kEveryVersion) {
    // The random weights fit fp16, which would hide any rounding.
    reference::Tensors tensors = reference::random_model(version, kOddSizes, 1);
    for (auto& [name, tensor] : tensors) {
      for (double& value : tensor.values) value *= 1.0003;
    }
    const Checkpoint model = checkpoint_of(tensors);
    for (const auto& [precision, quantisation] :
         {std::pair<Precision, Quantisation>{Precision::Fp16, {}},
          {Precision::Fp32, {}},
          {Precision::Fp16, {.int8 = kAllLayers}},
          {Precision::Fp16, {.nf4 = 2, .sf4 = 1}},
          {Precision::Fp16, {.int6 = kAllLayers}},
          {Precision::Fp32, {.nf4 = 1}}}) {
      SCOPED_TRACE(static_cast<int>(version));
      save_model(model, folder / "saved", {precision, quantisation});
      EXPECT_EQ(
          logits_of(load_model(checkpoint_at(folder / "saved"), device(), {precision}), tokens),
          logits_of(
              load_model(model, device(), {.precision = precision, .quantisation = quantisation}),
              tokens));
    }
  }
}

TEST_P(SavedModels, OfVersion1StillRun) {
  const std::filesystem::path folder = source_path("tests/data/version-1");
  const TensorFile expected = file_at(folder / "expected.safetensors");
  const std::vector<float> ids = expected.view("tokens").to_floats();
  const std::vector<TokenId> tokens(ids.begin(), ids.end());
  const Checkpoint checkpoint = checkpoint_at(folder / "model.godwit");
  LoadedModel model = load_model(checkpoint, device(), {Precision::Fp32});
  const double limit = Tolerance::of(Precision::Fp32).logits;
  EXPECT_TRUE(all_near(logits_of(model, tokens), expected.view("logits").to_floats(), limit));
  model.initial_state = read_state(file_at(folder / "state.godwit"), model.definition.program,
                                   fingerprint_of(checkpoint));
  EXPECT_TRUE(
      all_near(logits_of(model, tokens), expected.view("resumed_logits").to_floats(), limit));
}

TEST_P(SavedModels, OfVersion2StillRun) {
  const std::filesystem::path folder = source_path("tests/data/version-2");
  const TensorFile expected = file_at(folder / "expected.safetensors");
  const std::vector<float> ids = expected.view("tokens").to_floats();
  const LoadedModel model =
      load_model(checkpoint_at(folder / "model.godwit"), device(), {Precision::Fp32});
  EXPECT_TRUE(all_near(logits_of(model, std::vector<TokenId>(ids.begin(), ids.end())),
                       expected.view("logits").to_floats(), Tolerance::of(Precision::Fp32).logits));
}

TEST(SavedModel, IsNeverQuantisedAgain) {
  const TemporaryFolder folder;
  save_model(random_checkpoint_of(), folder / "a",
             {.quantisation = {.int8 = 2, .nf4 = 1}, .threads = 3});
  save_model(checkpoint_at(folder / "a"), folder / "b", {.quantisation = {.sf4 = kAllLayers}});
  EXPECT_TRUE(read_file(folder / "a") == read_file(folder / "b"));
}

TEST(SavedModel, RefusesANewerVersionAndDamage) {
  const TemporaryFolder folder;
  save_model(random_checkpoint_of(), folder / "a", {.quantisation = {.int8 = 1}});
  const std::string good = read_file(folder / "a");
  const auto reading_with = [&](std::size_t offset, char byte) {
    std::string bad = good;
    bad.at(offset) = byte;
    return [&folder, bad] {
      save_model(read_checkpoint(open_tensor_file(source_of(bad))), folder / "b");
    };
  };
  const std::string_view version = R"("godwit.version":")";
  EXPECT_TRUE(fails_with(reading_with(good.find(version) + version.size(), '3'),
                         ErrorCode::Unsupported, {"version 3", "version 2"}));
  EXPECT_TRUE(fails_with(reading_with(good.find("Int8 36 36") + 9, '5'), ErrorCode::BadFormat,
                         {"header", "checksum"}));
  for (const char* name : {"emb.weight", "ln_out.bias", "blocks.0.ffn.value.weight"}) {
    const std::size_t offset = file_at(folder / "a").tensors.at(name).offset;
    EXPECT_TRUE(fails_with(reading_with(offset, static_cast<char>(good[offset] ^ 1)),
                           ErrorCode::BadFormat, {name, "checksum"}));
  }
}

TEST(SavedModel, AFailedSaveKeepsTheOldFile) {
  const TemporaryFolder folder;
  write_file(folder / "a", "old");
  const auto interrupt = [](std::uint64_t done, std::uint64_t total) {
    if (done > total / 2) throw Error(ErrorCode::Io, "interrupted");
  };
  EXPECT_TRUE(
      fails_with([&] { save_model(random_checkpoint_of(), folder / "a", {.progress = interrupt}); },
                 ErrorCode::Io, {"interrupted"}));
  EXPECT_EQ(read_file(folder / "a"), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(Export, StEqualsThatOfWebRwkvsConverter) {
  REQUIRE_FIXTURES();
  const TemporaryFolder folder;
  for (const std::string name :
       {"tiny-v5.2", "tiny-v7", "rand-v4", "rand-v5.1-gate", "rand-v6", "rand-v7"}) {
    SCOPED_TRACE(name);
    export_st(checkpoint_at(fixture_path("models/" + name + ".pth")), folder / "a");
    expect_written_alike(file_at(folder / "a"), file_at(fixture_path("models/" + name + ".st")));
  }
}

TEST(Export, GgufEqualsThatOfLlamaCppsConverter) {
  REQUIRE_FIXTURES();
  const TemporaryFolder folder;
  export_gguf(checkpoint_at(fixture_path("models/rand-v7.pth")), byte_pieces(), folder / "a");
  const TensorFile theirs = file_at(fixture_path("models/rand-v7.gguf"));
  const TensorFile ours = file_at(folder / "a");
  expect_written_alike(ours, theirs);
  for (const auto& [key, value] : theirs.metadata) {
    if (key == "general.name") continue;
    EXPECT_EQ(ours.text(key), value) << key;
  }
}

TEST(Export, ReadsBackAsTheSameModel) {
  const TemporaryFolder folder;
  const std::vector<std::string> pieces{"", "a", "\\x41'", "\n\n", "", "\t\r\xff"};
  for (const Version version : {Version::V6, Version::V7}) {
    const Checkpoint model = random_checkpoint_of(version);
    export_gguf(model, pieces, folder / "gguf");
    const Checkpoint gguf = checkpoint_at(folder / "gguf");
    for (const auto& [name, tensor] : model.tensors())
      EXPECT_EQ(values_of(gguf, name), values_of(model, name)) << name;
    std::vector<std::string> padded = pieces;
    padded.resize(kOddSizes.vocab);
    EXPECT_EQ(gguf_vocabulary(file_at(folder / "gguf")), padded);

    Checkpoint::Tensors tensors = model.tensors();
    tensors["blocks.1.att.time_state"] = {{3, 12, 12},
                                          [] { return ramp("", {3, 12, 12}, 0, 1).view; }};
    const Checkpoint tuned("tuned", tensors);
    export_st(tuned, folder / "st");
    const Checkpoint st = checkpoint_at(folder / "st");
    for (const auto& [name, tensor] : tensors)
      EXPECT_EQ(values_of(st, name), values_of(tuned, name)) << name;
    EXPECT_TRUE(fails_with([&] { export_gguf(tuned, pieces, folder / "a"); },
                           ErrorCode::Unsupported, {"initial state"}));
  }
}

TEST(Export, RefusesVersionsThatTheOtherEngineLacks) {
  const TemporaryFolder folder;
  EXPECT_TRUE(fails_with([&] { export_gguf(random_checkpoint_of(Version::V52), {}, folder / "a"); },
                         ErrorCode::Unsupported, {"RWKV-5"}));
  EXPECT_TRUE(fails_with([&] { export_st(random_checkpoint_of(Version::V5NoGate), folder / "a"); },
                         ErrorCode::Unsupported, {"without a gate"}));
}

}  // namespace
}  // namespace godwit::test
