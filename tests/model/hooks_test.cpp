#include <algorithm>
#include <utility>

#include "backend/cpu/device.hpp"
#include "runtime/pipelined_runtime.hpp"
#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/models.hpp"

namespace godwit::test {
namespace {

RUN_ON_EVERY_DEVICE(Hooks);

using enum HookPoint;
using reference::Version;

constexpr int kWidth = kSmallSizes.width;
const Tolerance kExact = Tolerance::of(Precision::Fp32);

Checkpoint small(Version version) {
  return checkpoint_of(reference::random_model(version, kSmallSizes, 1));
}
std::vector<TokenId> some_tokens() { return random_tokens(20, kSmallSizes.vocab, 1); }

LoadedModel hooked(const Checkpoint& checkpoint, const std::shared_ptr<Device>& device,
                   std::vector<Hook> hooks, Precision precision = Precision::Fp32) {
  return load_model(checkpoint, device, {.precision = precision, .hooks = std::move(hooks)});
}

std::vector<HookPoint> points_of(const Checkpoint& checkpoint) {
  std::vector<HookPoint> points;
  for (int n = 0; n <= static_cast<int>(PostHead); ++n) {
    try {
      define_model(checkpoint, {.hooks = {{static_cast<HookPoint>(n), {}, [](HookSite&) {}}}});
      points.push_back(static_cast<HookPoint>(n));
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find("has no hook point"), std::string::npos);
    }
  }
  return points;
}

TEST(HookPoints, ComeOnceALayerAndInOrder) {
  for (const auto& [version, count] : std::map<Version, int>{
           {Version::V4, 26}, {Version::V52, 28}, {Version::V6, 38}, {Version::V7, 34}}) {
    const Checkpoint checkpoint = small(version);
    std::vector<std::pair<int, HookPoint>> visits;
    DefineOptions options;
    for (const HookPoint point : points_of(checkpoint)) {
      EXPECT_EQ(hook_point_named(name_of(point)), point);
      options.hooks.push_back(
          {point, {}, [&](HookSite& site) { visits.emplace_back(site.layer(), site.point()); }});
    }
    define_model(checkpoint, options);
    EXPECT_EQ(options.hooks.size(), count);
    EXPECT_EQ(visits.size(), 5 + (count - 5) * kSmallSizes.layers);
    EXPECT_EQ(std::ranges::adjacent_find(visits, std::greater_equal<>()), visits.end());
  }
}

TEST(HookPoints, OnlyTheHookedOperationOfTheHookedLayerIsComposed) {
  const auto fused = [](const std::vector<Hook>& hooks) {
    return std::ranges::count_if(
        define_model(small(Version::V7), {.hooks = hooks}).program.operations,
        [](const Operation& op) { return std::holds_alternative<Wkv7>(op); });
  };
  EXPECT_EQ(fused({{PostAttGate, {}, [](HookSite&) {}}}), 2);
  EXPECT_EQ(fused({{PreAttTimeMix, 1, [](HookSite&) {}}}), 1);
}

TEST_P(Hooks, ReadingEverythingEverywhereChangesNothing) {
  for (const Version version : {Version::V4, Version::V52, Version::V6, Version::V7}) {
    const reference::Tensors tensors = reference::random_model(version, kSmallSizes, 1);
    const Checkpoint checkpoint = checkpoint_of(tensors);
    int rows_seen = 0;
    std::vector<Hook> hooks;
    for (const HookPoint point : points_of(checkpoint)) {
      hooks.push_back({point, {}, [&](HookSite& site) {
                         std::vector<HookSite::Buffer> buffers;
                         for (const std::string& name : site.buffer_names())
                           buffers.push_back(site.buffer(name));
                         site.on_host(buffers, [&](std::span<const HostRows> rows) {
                           rows_seen += static_cast<int>(rows[0].size());
                         });
                       }});
    }
    const Expected expected =
        Expected::from_reference(tensors, random_tokens(9, kSmallSizes.vocab, 1));
    for (const Precision precision : {Precision::Fp32, Precision::Fp16}) {
      expect_agreement(hooked(checkpoint, device(), hooks, precision), expected,
                       Tolerance::of(precision), {5});
    }
    EXPECT_GT(rows_seen, 1000);
  }
}

TEST_P(Hooks, ChangingABufferIsLikeChangingItsWeight) {
  struct Case {
    Version version;
    HookPoint point;
    const char* buffer;
    const char* tensor;
  };
  for (const Case& c :
       {Case{Version::V4, PostAttLinear, "att.k", "att.key.weight"},
        Case{Version::V52, PostFfnLinear, "ffn.v", "ffn.value.weight"},
        Case{Version::V6, PostAttTimeDecayAdaptActivate, "att.w_inner", "att.time_decay_w2"},
        Case{Version::V7, PostAttLinear, "att.v", "att.value.weight"},
        Case{Version::V7, PostAttAdapt, "att.g", "att.g2"},
        Case{Version::V7, PostAttOut, "att.out", "att.output.weight"},
        Case{Version::V7, PostFfnActivate, "ffn.k", "ffn.value.weight"}}) {
    SCOPED_TRACE(c.buffer);
    reference::Tensors tensors = reference::random_model(c.version, kSmallSizes, 1);
    const Checkpoint checkpoint = checkpoint_of(tensors);
    for (double& value : tensors.at(std::string("blocks.0.") + c.tensor).values) value *= -0.5;
    const Expected expected = Expected::from_reference(tensors, some_tokens());

    const auto on_device = [&](HookSite& site) {
      site.multiply_add(site.buffer(c.buffer), site.buffer(c.buffer), -0.5F, 0.0F);
    };
    const auto on_host = [&](HookSite& site) {
      site.on_host({site.buffer(c.buffer)}, [](std::span<const HostRows> buffers) {
        for (std::size_t row = 0; row < buffers[0].size(); ++row) {
          for (float& value : buffers[0][row]) value *= -0.5F;
        }
      });
    };
    expect_agreement(hooked(checkpoint, device(), {{c.point, 0, on_device}}), expected, kExact,
                     {7});
    expect_agreement(hooked(checkpoint, device(), {{c.point, 0, on_host}}, Precision::Fp16),
                     expected, Tolerance::of(Precision::Fp16), {7});
  }
}

TEST_P(Hooks, ScratchBuffersCarryValuesBetweenLayersAndDevices) {
  // The first channels of the input are kept, reversed, and a vector is added to them later.
  constexpr int kVocabulary = kSmallSizes.vocab;
  std::vector<float> reversal(std::size_t{kVocabulary} * kWidth);
  for (int i = 0; i < kVocabulary; ++i) reversal[i * kWidth + kVocabulary - 1 - i] = 1;
  std::vector<float> input;
  std::vector<float> carried;
  const auto keep = [](std::vector<float>& into) {
    return [&into](std::span<const HostRows> buffers) {
      into.assign(buffers[0][1].begin(), buffers[0][1].end());
    };
  };
  const std::vector<Hook> hooks{
      {PreAtt, 0,
       [&](HookSite& site) {
         const HookSite::Buffer x = site.buffer("x");
         site.project(site.scratch("kept", x, kVocabulary), reversal, x);
         site.on_host({x}, keep(input));
       }},
      {PostFfn, 1, [&](HookSite& site) {
         const HookSite::Buffer kept = site.scratch("kept", site.buffer("x"), kVocabulary);
         site.multiply_add(kept, kept, 1.0F, std::vector<float>(kVocabulary, 3));
         site.on_host({kept}, keep(carried));
       }}};
  Runtime runtime(load_model(small(Version::V7), device(),
                             {.precision = Precision::Fp32,
                              .hooks = hooks,
                              .host = cpu::open({}),
                              .device_layers = 1}),
                  {});
  run_all(runtime, {{{0, {4, 5, 6}}}});
  std::vector<float> expected(input.rend() - kVocabulary, input.rend());
  for (float& value : expected) value += 3;
  EXPECT_TRUE(all_near(carried, expected, 1e-6));
}

TEST_P(Hooks, AProjectionCanFillAnFp16BufferAndScratchStartsAtZero) {
  std::vector<float> identity(std::size_t{kWidth} * kWidth);
  for (int i = 0; i < kWidth; ++i) identity[i * kWidth + i] = 1;
  const Hook round_trip{PreAttOut, 1, [&](HookSite& site) {
                          const HookSite::Buffer gated = site.buffer("att.gated");
                          const HookSite::Buffer sum = site.scratch("sum", gated, kWidth);
                          site.multiply_add(sum, gated, 1.0F, sum);
                          site.project(gated, identity, sum);
                        }};
  expect_agreement(hooked(small(Version::V7), device(), {round_trip}, Precision::Fp16),
                   Expected::from_model(small_model(device()), some_tokens()),
                   Tolerance::of(Precision::Fp16), {3, 256});
}

TEST_P(Hooks, ReadAndWriteTheStateOfEachSlot) {
  std::map<int, std::vector<float>> seen;
  const Hook hook{PostFfn, 1, [&](HookSite& site) {
                    const HookSite::Buffer state = site.read_state("wkv");
                    site.multiply_add(state, state, 2.0F, 0.0F);
                    site.on_host({state}, [&](std::span<const HostRows> buffers) {
                      for (std::size_t row = 0; row < buffers[0].size(); ++row) {
                        buffers[0][row][1] = 7;
                        seen[buffers[0].slots[row]].assign(buffers[0][row].begin(),
                                                           buffers[0][row].end());
                      }
                    });
                    site.write_state("wkv", state);
                  }};
  PipelinedRuntime plain(hooked(small(Version::V7), device(), {}), {5, 16});
  PipelinedRuntime changed(hooked(small(Version::V7), device(), {hook}), {5, 16});
  const Input input{{{4, {1, 2, 3}}, {2, {4}}, {1, {5, 6}}}};
  run_all(plain, input);
  run_all(changed, input);

  EXPECT_EQ(seen.size(), 3);
  for (const int slot : {1, 2, 4}) {
    State expected = plain.read(slot);
    const auto matrices =
        std::span(expected).last(std::size_t{kWidth} * 65).first(std::size_t{kWidth} * 64);
    for (float& value : matrices) value *= 2;
    matrices[1] = 7;
    EXPECT_TRUE(all_near(seen[slot], matrices, 1e-5));
    EXPECT_TRUE(all_near(changed.read(slot), expected, 1e-5));
  }
  EXPECT_EQ(changed.read(0), plain.read(0));
}

TEST_P(Hooks, AnExceptionFailsOneStepAndKeepsItsInput) {
  bool failing = true;
  const Hook hook{PostHead, {}, [&](HookSite& site) {
                    site.on_host({}, [&](std::span<const HostRows>) {
                      if (std::exchange(failing, false)) throw std::domain_error("hook");
                    });
                  }};
  PipelinedRuntime runtime(hooked(small(Version::V7), device(), {hook}), {});
  Input input{{sequence_of(0, some_tokens())}};
  EXPECT_THROW(runtime.infer(input), std::domain_error);
  EXPECT_TRUE(fails_with([&] { return runtime.infer(input); }, ErrorCode::InvalidArgument,
                         {"failed part of the way"}));
  runtime.init(0);
  EXPECT_TRUE(all_near(run_all(runtime, input).front(),
                       Expected::from_model(small_model(device()), some_tokens()).logits,
                       kExact.logits));
}

TEST(HookInput, MistakesAreNamed) {
  const Checkpoint checkpoint = small(Version::V7);
  const std::vector<std::pair<Hook, std::string>> cases{
      {{PostFfn, 2, [](HookSite&) {}}, "no hook point PostFfn in layer 2"},
      {{PreAtt, 1, {}}, "the hook at PreAtt in layer 1: its function is empty"},
      {{PreAtt, 1, [](HookSite& site) { site.buffer("att.k"); }}, "These do: v_first, x"},
      {{PreAtt, 1, [](HookSite& site) { site.read_state("num"); }}, "att_shift, wkv, ffn_shift"},
      {{PreAtt, 1, [](HookSite& site) { site.write_state("att_shift", site.buffer("x")); }},
       "for each slot"},
      {{PreAtt, 1, [](HookSite& site) { site.multiply_add({}, 1.0F, 1.0F, 1.0F); }},
       "not of this model"},
      {{PreAtt, 1,
        [](HookSite& site) {
          site.multiply_add(site.buffer("x"), std::vector<float>(3), 1.0F, 0.0F);
        }},
       "3 values"},
      {{PostHead,
        {},
        [](HookSite& site) {
          site.multiply_add(site.buffer("logits"), site.buffer("x"), 1.0F, 0.0F);
        }},
       "differ in shape"},
  };
  for (const auto& [hook, cause] : cases) {
    DefineOptions options;
    options.hooks.push_back(hook);
    EXPECT_TRUE(fails_with([&] { return define_model(checkpoint, options); },
                           ErrorCode::InvalidArgument, {cause}));
  }
}

}  // namespace
}  // namespace godwit::test
