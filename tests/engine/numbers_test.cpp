// What the engine samples and computes, against the official package and the reference.

#include <cmath>

#include "base/file_source.hpp"
#include "base/random.hpp"
#include "engine/rig.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace godwit::test {
namespace {

RUN_ON_EVERY_DEVICE(Numbers);

const double kLimit = Tolerance::of(Precision::Fp32).logits;

LanguageModel language_at(const std::filesystem::path& path, std::shared_ptr<Device> device) {
  return {load_model(checkpoint_at(path), std::move(device), {Precision::Fp32}), byte_tokenizer(),
          Fingerprint()};
}

/// Up to the first token that the golden itself chose by less than the tolerance allows.
void expect_greedy(Rig& rig, const std::filesystem::path& golden,
                   const std::optional<ModelState>& state = {}) {
  const TensorFile file = open_tensor_file(file_source(golden));
  const std::vector<float> expected = file.view("greedy").to_floats();
  const std::vector<float> margins = file.view("greedy_margin").to_floats();
  const auto sure =
      std::ranges::find_if(margins, [](float lead) { return lead < 2 * kLimit; }) - margins.begin();
  ASSERT_GT(sure, 8);
  Request request = greedy(Expected::from_golden(golden).tokens, static_cast<int>(sure));
  if (state) request.state = *state;
  EXPECT_EQ(ids_of(rig.run(request).answers[0]), Tokens(expected.begin(), expected.begin() + sure));
}

TEST_P(Numbers, GreedyTextIsTheOfficialPackagesOnTheDemoModel) {
  Rig rig(language_at(source_path("assets/demo.pth"), device()), {.chunk_size = 256});
  expect_greedy(rig, source_path("tests/data/demo-golden.safetensors"));
}

TEST_P(Numbers, GreedyTextIsTheOfficialPackagesOnEveryVersion) {
  REQUIRE_FIXTURES();
  for (const std::string name : {"rand-v4", "rand-v5.1-gate", "tiny-v5.2", "rand-v6", "rand-v7"}) {
    SCOPED_TRACE(name);
    Rig rig(language_at(fixture_path("models/" + name + ".pth"), device()), {.chunk_size = 256});
    expect_greedy(rig, fixture_path("goldens/" + name + ".safetensors"));
  }
}

TEST_P(Numbers, ATunedStateServesOneRequestAndNoOtherModel) {
  REQUIRE_FIXTURES();
  const LanguageModel language = language_at(fixture_path("models/rand-v7.pth"), device());
  const TensorFile file = open_tensor_file(file_source(fixture_path("adapters/rand-v7.state")));
  const ModelState tuned = read_model_state(file, language.model.definition.program, Fingerprint());
  Rig rig(language, {.chunk_size = 256});
  for (int round = 0; round < 2; ++round) {
    expect_greedy(rig, fixture_path("goldens/rand-v7-state.safetensors"), tuned);
    expect_greedy(rig, fixture_path("goldens/rand-v7.safetensors"));
  }
  EXPECT_TRUE(fails_with(
      [&] {
        return read_model_state(file, tiny_language().model.definition.program, Fingerprint());
      },
      ErrorCode::InvalidArgument, {"are [", "this model's are [2, 1, 64, 64]"}));
}

TEST_P(Numbers, ASeedDrawsWhatTheReferencesProbabilitiesSayOnEveryVersion) {
  constexpr float kTemperature = 0.8F;
  for (const reference::Version version : kVersions) {
    const Tokens prompt = random_tokens(5, kTinyVocabulary, 1);
    const Tokens drawn = ids_of(Rig(tiny_language({}, device(), version))
                                    .run({.prompt = prompt,
                                          .sampling = {.temperature = kTemperature, .seed = 7},
                                          .max_tokens = 30,
                                          .ignore_end_of_text = true})
                                    .answers[0]);
    ASSERT_EQ(drawn.size(), 30);
    const Expected expected = Expected::from_reference(tiny_tensors(version), prompt + drawn);
    Random random(7);
    for (std::size_t i = 0; i < drawn.size(); ++i) {
      std::vector<double> sums{0};
      for (const float logit :
           std::span(expected.logits)
               .subspan((prompt.size() - 1 + i) * kTinyVocabulary, kTinyVocabulary))
        sums.push_back(sums.back() + std::exp(logit / kTemperature));
      const double uniform = random.uniform();
      EXPECT_GE(uniform, sums[drawn[i]] / sums.back() - kLimit);
      EXPECT_LE(uniform, sums[drawn[i] + 1] / sums.back() + kLimit);
    }
  }
}

TEST_P(Numbers, LongPromptsEndInTheReferencesLogitsInChunksOfAnySize) {
  static const Expected expected =
      Expected::from_reference(tiny_tensors(), random_tokens(16000, kTinyVocabulary, 1));
  const LanguageModel language = tiny_language({}, device());
  for (const std::size_t length : {1200, 16000}) {
    for (const int chunk_size : {1, 7, 256}) {
      const std::span prompt = std::span(expected.tokens).first(length);
      const Result result = Rig(language, {.chunk_size = chunk_size})
                                .run({.prompt = Tokens(prompt.begin(), prompt.end()),
                                      .max_tokens = 0,
                                      .keep_state = true});
      EXPECT_TRUE(all_near(
          *result.answers[0].end->state->data().logits,
          std::span(expected.logits).subspan((length - 1) * kTinyVocabulary, kTinyVocabulary),
          kLimit))
          << length << " in chunks of " << chunk_size;
    }
  }
}

}  // namespace
}  // namespace godwit::test
