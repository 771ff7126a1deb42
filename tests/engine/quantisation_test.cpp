#include <array>

#include <fmt/core.h>

#include "engine/evaluation.hpp"
#include "engine/listed_passages.hpp"
#include "support/devices.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace godwit::test {
namespace {

RUN_ON_EVERY_DEVICE(Quantised);

/// The mean KL divergence from fp32 of web-rwkv's Int8, NF4 and SF4, on a golden's tokens.
const std::map<std::string, std::array<double, 3>> kWebRwkv = {
    {"tiny-v5.2", {2.5e-4, 0.048, 0.069}},
    {"tiny-v6", {2.5e-5, 0.007, 0.008}},
    {"rand-v6", {3.1e-4, 0.090, 0.11}},
    {"rand-v7", {8.1e-4, 0.17, 0.23}},
};

TEST_P(Quantised, DivergesAtMostAQuarterMoreThanWebRwkv) {
  REQUIRE_FIXTURES();
  const std::array<Quantisation, 3> schemes = {
      {{.int8 = kAllLayers}, {.nf4 = kAllLayers}, {.sf4 = kAllLayers}}};
  const Capacity capacity{1, 512};
  for (const auto& [name, figures] : kWebRwkv) {
    const Checkpoint checkpoint = checkpoint_at(fixture_path("models") / (name + ".pth"));
    Passage passage{
        Expected::from_golden(fixture_path("goldens") / (name + ".safetensors")).tokens};
    passage.tokens.push_back(0);  // So that the logits after the last token count too.
    Runtime exact(load_model(checkpoint, device(), {Precision::Fp32}), capacity);
    for (std::size_t i = 0; i < schemes.size(); ++i) {
      Runtime quantised(load_model(checkpoint, device(), {.quantisation = schemes[i]}), capacity);
      const Evaluation result = evaluate(quantised, passages_of({passage}), {&exact});
      const double divergence = result.divergence / static_cast<double>(result.tokens);
      SCOPED_TRACE(fmt::format("{}, scheme {}", name, i));
      EXPECT_LE(divergence, 1.25 * figures[i]);
      // Far below would mean that nothing was quantised.
      EXPECT_GT(divergence, figures[i] / 10);
    }
  }
}

}  // namespace
}  // namespace godwit::test
