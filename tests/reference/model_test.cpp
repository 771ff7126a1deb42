#include "reference/model.hpp"

#include <algorithm>
#include <cmath>

#include "base/file_source.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace godwit::test {
namespace {

using reference::Version;

reference::Tensors read_tensors(const std::filesystem::path& path) {
  const TensorFile file = open_tensor_file(file_source(path));
  reference::Tensors tensors;
  for (const auto& [name, entry] : file.tensors) {
    const std::vector<float> values = file.view(name).to_floats();
    tensors[name] = {entry.shape, {values.begin(), values.end()}};
  }
  return tensors;
}

TEST(Reference, MeetsTheGoldenOfEveryVersion) {
  REQUIRE_FIXTURES();
  // The limits are the rounding errors of the goldens, which were computed in fp32.
  const std::map<std::string, double> limits = {
      {"rand-v4", 2e-5},   {"tiny-v5.1-nogate", 2e-5}, {"rand-v5.1-gate", 2e-5},
      {"tiny-v5.2", 6e-5}, {"rand-v6", 2e-5},          {"rand-v7", 2e-5}};
  for (const auto& [name, limit] : limits) {
    SCOPED_TRACE(name);
    const auto golden = Expected::from_golden(fixture_path("goldens") / (name + ".safetensors"));
    const auto ours = Expected::from_reference(
        read_tensors(fixture_path("models") / (name + ".pth")), golden.tokens);
    const std::size_t size = ours.logits.size() / ours.tokens.size();
    for (std::size_t n = 0; n < golden.positions.size(); ++n) {
      ASSERT_TRUE(all_near(std::span(ours.logits).subspan(golden.positions[n] * size, size),
                           std::span(golden.logits).subspan(n * size, size), limit));
    }
    ASSERT_EQ(ours.state.size(), golden.state.size());
    for (const auto& [part, values] : golden.state) {
      const auto [low, high] = std::ranges::minmax(values);
      // The sums of RWKV-4 inherit the rounding of their exponent, which builds up token by token.
      const double share = part == "state.num" || part == "state.den" ? 1e-4 : 1e-5;
      EXPECT_TRUE(all_near(ours.state.at(part), values, share * std::max(-low, high))) << part;
    }
  }
}

TEST(Reference, EveryTensorOfARandomModelMovesTheLogits) {
  constexpr reference::Sizes kSizes{20, 32, 2, 8, 48, 6, 4, 5, 7};
  const std::vector<TokenId> tokens = random_tokens(12, kSizes.vocab, 1);
  for (const Version version :
       {Version::V4, Version::V5NoGate, Version::V5Gate, Version::V52, Version::V6, Version::V7}) {
    SCOPED_TRACE(static_cast<int>(version));
    const reference::Tensors tensors = reference::random_model(version, kSizes, 1);
    EXPECT_EQ(reference::Model(tensors).version(), version);
    const std::vector<float> logits = Expected::from_reference(tensors, tokens).logits;
    ASSERT_TRUE(std::ranges::all_of(logits, [](float logit) { return std::abs(logit) < 20; }));
    for (const auto& [name, tensor] : tensors) {
      reference::Tensors changed = tensors;
      std::ranges::fill(changed[name].values, 0.0);
      EXPECT_FALSE(all_near(Expected::from_reference(changed, tokens).logits, logits, 0.1)) << name;
    }
  }
}

}  // namespace
}  // namespace godwit::test
