#include <algorithm>

#include "backend/cpu/device.hpp"
#include "model/fingerprint.hpp"
#include "model/outliers.hpp"
#include "model/saved_model.hpp"
#include "support/devices.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace godwit::test {
namespace {

RUN_ON_EVERY_DEVICE(Equalised);

std::vector<float> all_logits(const LoadedModel& model, std::span<const TokenId> tokens) {
  Runtime runtime(model, {});
  return run_all(runtime, {{sequence_of(0, tokens)}}).front();
}

double mean_square_apart(std::span<const float> a, std::span<const float> b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += (a[i] - b[i]) * (a[i] - b[i]);
  return sum / static_cast<double>(a.size());
}

TEST(Equalising, MakesOutliersCostNothing) {
  const std::vector<TokenId> tokens = random_tokens(100, kSmallSizes.vocab, 1);
  const auto logits = [&](const reference::Tensors& tensors, const Quantisation& quantisation) {
    return all_logits(load_model(checkpoint_of(tensors), cpu::open({}),
                                 {.precision = Precision::Fp32, .quantisation = quantisation}),
                      tokens);
  };
  for (const reference::Version version : kVersions) {
    SCOPED_TRACE(static_cast<int>(version));
    const reference::Tensors plain = reference::random_model(version, kSmallSizes, 1);
    const std::vector<float> exact = logits(plain, {});
    ASSERT_EQ(logits(with_outliers(plain), {}), exact);
    for (const Quantisation& scheme : {Quantisation{.int8 = kAllLayers}, {.nf4 = kAllLayers}}) {
      EXPECT_LT(mean_square_apart(logits(with_outliers(plain), scheme), exact),
                1.25 * mean_square_apart(logits(plain, scheme), exact));
    }
  }
}

TEST(Equalising, DoesNotMagnifyLiveUnitsAmongDeadOnes) {
  reference::Tensors tensors = reference::random_rwkv7(kSmallSizes, 1);
  std::vector<double>& down = tensors.at("blocks.1.ffn.value.weight").values;
  for (std::size_t i = 0; i < down.size(); ++i) down[i] *= i % 4 == 0 ? 1 : 1e-6;
  const Checkpoint checkpoint = checkpoint_of(tensors);
  const ChannelSet hidden = channel_sets(checkpoint, 1, false).back();
  EXPECT_GE(std::ranges::min(equalising_factors(checkpoint, hidden)), 1.0F / 16);
}

TEST(Equalising, LeavesTheModelsIdentityAlone) {
  const TemporaryFolder folder;
  for (const reference::Version version : kVersions) {
    const Checkpoint model =
        checkpoint_of(with_outliers(reference::random_model(version, kSmallSizes, 1)));
    save_model(model, folder / "saved", {.quantisation = {.int8 = kAllLayers}});
    const Checkpoint saved = checkpoint_at(folder / "saved");
    EXPECT_EQ(fingerprint_of(saved).digest(), fingerprint_of(model).digest());
    for (const auto& [name, tensor] : saved.tensors()) {
      const std::vector<float> expected = model.at(name).open().to_floats();
      EXPECT_LT(mean_square_apart(tensor.open().to_floats(), expected),
                1e-3 * mean_square_apart(expected, std::vector<float>(expected.size())) + 1e-12)
          << name;
    }
  }
}

/// Every buffer at every point, in order, and then the logits.
std::vector<std::pair<std::string, std::vector<float>>> all_that_hooks_see(
    const Checkpoint& checkpoint, const std::shared_ptr<Device>& device,
    const Quantisation& quantisation) {
  std::vector<std::pair<std::string, std::vector<float>>> seen;
  const auto watch = [&](HookSite& site) {
    if (site.layer() == 0) return;
    const std::vector<std::string> names = site.buffer_names();
    std::vector<HookSite::Buffer> buffers;
    buffers.reserve(names.size());
    for (const std::string& name : names) buffers.push_back(site.buffer(name));
    site.on_host(buffers, [&seen, names, point = site.point()](std::span<const HostRows> all) {
      for (std::size_t n = 0; n < all.size(); ++n) {
        const std::span<const float> row = all[n][all[n].size() - 1];
        seen.push_back({std::string(name_of(point)) + " " + names[n], {row.begin(), row.end()}});
      }
    });
  };
  LoadOptions options{.precision = Precision::Fp32, .quantisation = quantisation};
  using enum HookPoint;
  for (const HookPoint point : {PostAttLayerNorm, PostAttTokenShift, PostAttTimeMix, PreAttOut,
                                PostFfnLayerNorm, PostFfnActivate, PostFfn, PostHeadLayerNorm}) {
    options.hooks.push_back({point, {}, watch});
  }
  const std::vector<float> logits =
      all_logits(load_model(checkpoint, device, options), random_tokens(5, kSmallSizes.vocab, 1));
  seen.emplace_back("logits", logits);
  return seen;
}

TEST_P(Equalised, HooksSeeTrueValues) {
  for (const reference::Version version : {reference::Version::V6, reference::Version::V7}) {
    const Checkpoint model =
        checkpoint_of(with_outliers(reference::random_model(version, kSmallSizes, 1)));
    const auto exact = all_that_hooks_see(model, device(), {});
    const auto rough = all_that_hooks_see(model, device(), {.int8 = kAllLayers});
    ASSERT_EQ(rough.size(), exact.size());
    for (std::size_t n = 0; n < exact.size(); ++n) {
      const auto& [name, values] = exact[n];
      EXPECT_EQ(rough[n].first, name);
      EXPECT_LE(mean_square_apart(rough[n].second, values),
                0.01 * mean_square_apart(values, std::vector<float>(values.size())))
          << name;
    }
  }
}

}  // namespace
}  // namespace godwit::test
