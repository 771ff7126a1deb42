// How weights are kept: quantised, and shared between two devices.

#include <cmath>

#include "backend/cpu/device.hpp"
#include "base/random.hpp"
#include "graph/quantise.hpp"
#include "model/outliers.hpp"
#include "runtime/pipelined_runtime.hpp"
#include "support/devices.hpp"
#include "support/models.hpp"
#include "support/supplied_rows.hpp"

namespace godwit::test {
namespace {

RUN_ON_EVERY_DEVICE(Placement);

constexpr reference::Sizes kSizes{100, 72, 4, 24, 200, 16, 24, 8, 32};

TEST(Quantising, TakesTheLargeMatricesOfTheChosenLayers) {
  const Checkpoint checkpoint =
      checkpoint_of(reference::random_model(reference::Version::V6, kSizes, 1));
  const Quantisation quantisation{.int8 = 99, .nf4 = 2, .sf4 = 1, .layers = {{3, Scheme::None}}};
  std::map<std::string, int> counts;
  for (const WeightSpec& spec :
       define_model(checkpoint, {.quantisation = quantisation}).program.weights) {
    if (is_quantised(spec.encoding))
      ++counts[spec.name.substr(0, 9) + std::string(name_of(spec.encoding))];
  }
  // Two low-rank factors in each layer are whole tensors. The first att.output is left alone.
  EXPECT_EQ(counts, (std::map<std::string, int>{{"blocks.0.SF4", 7},
                                                {"blocks.0.Int8", 2},
                                                {"blocks.1.NF4", 8},
                                                {"blocks.1.Int8", 2},
                                                {"blocks.2.Int8", 10}}));
}

TEST(Quantising, EveryLayerTakesTheHeadAndAllFactorsToInt8) {
  const Checkpoint checkpoint = checkpoint_of(reference::random_rwkv7(kSizes, 1));
  for (const WeightSpec& spec :
       define_model(checkpoint, {.quantisation = {.nf4 = kSizes.layers}}).program.weights) {
    if (spec.use == WeightUse::Vector) continue;
    if (spec.name == "blocks.0.att.output.weight") {
      EXPECT_EQ(spec.encoding, Encoding::F16);
      continue;
    }
    const bool large = spec.name.starts_with("blocks.") && spec.name.ends_with(".weight");
    const Encoding other = spec.use == WeightUse::Table ? Encoding::F16 : Encoding::Int8;
    EXPECT_EQ(spec.encoding, large ? Encoding::NF4 : other) << spec.name;
  }
}

TEST(Quantising, KeepsItsSizeAndItsErrorAtAnyScale) {
  for (const auto& [encoding, bits, error] : {std::tuple(Encoding::Int8, 8.5, 1 / 127.0),
                                              {Encoding::Int6, 6.5, 1 / 31.0},
                                              {Encoding::NF4, 4.5, 0.2},
                                              {Encoding::SF4, 4.5, 0.25}}) {
    EXPECT_EQ(row_bytes(encoding, 4096) * 8, 4096 * bits);
    for (const float scale : {0.0F, 1e-3F, 1.0F, 65000.0F}) {
      std::vector<float> values;
      for (const TokenId n : random_tokens(1001, 2001, 1))
        values.push_back(scale * static_cast<float>(n - 1000) / 1000);
      std::vector<std::byte> row(row_bytes(encoding, std::ssize(values)));
      quantise_row(encoding, values, row.data());
      std::vector<float> decoded(1024, 1);
      decode_row(encoding, row.data(), decoded);
      values.resize(1024);
      EXPECT_TRUE(all_near(decoded, values, error * scale)) << name_of(encoding);
    }
  }
}

TEST(Quantising, KeepsWithinAStepInEveryEncodingOfGgml) {
  std::vector<float> values;
  for (const TokenId n : random_tokens(1100, 2001, 1))  // The last block is short.
    values.push_back(static_cast<float>(n - 1000) / 1000);
  std::fill_n(&values[256], 256, 0.0F);
  for (auto encoding = Encoding::Q4_0; encoding <= Encoding::Q6_K;
       encoding = static_cast<Encoding>(static_cast<int>(encoding) + 1)) {
    std::vector<std::byte> row(row_bytes(encoding, std::ssize(values)));
    quantise_row(encoding, values, row.data());
    std::vector<float> decoded(values.size());
    decode_row(encoding, row.data(), decoded);
    EXPECT_TRUE(all_near(decoded, values, 2.0 / ((1 << quant_layout_of(encoding).bits) - 1)))
        << name_of(encoding);
  }
}

TEST(Quantising, Nf4LosesLittleOfNormalWeights) {
  Random random(1);
  std::vector<float> values(1 << 15, -6);
  for (float& value : values) {
    for (int n = 0; n < 12; ++n) value += random.uniform();
  }
  std::vector<std::byte> row(row_bytes(Encoding::NF4, std::ssize(values)));
  quantise_row(Encoding::NF4, values, row.data());
  std::vector<float> decoded(values.size());
  decode_row(Encoding::NF4, row.data(), decoded);
  double squares = 0;
  for (std::size_t i = 0; i < values.size(); ++i) squares += std::pow(decoded[i] - values[i], 2);
  // With one scale tried, it is about 0.007.
  EXPECT_LT(squares / static_cast<double>(values.size()), 0.0064);
}

/// The tensors as quantising leaves them.
reference::Tensors dequantised(reference::Tensors tensors, const Definition& definition) {
  const Checkpoint checkpoint = checkpoint_of(tensors);
  Checkpoint::Factors factors;
  for (const ChannelSet& set : definition.equalised)
    factors[set.name] = equalising_factors(checkpoint, set);
  for (std::size_t n = 0; n < definition.sources.size(); ++n) {
    const WeightSpec& spec = definition.program.weights[n];
    if (!is_quantised(spec.encoding)) continue;
    const ScalingFactors scaling(definition.sources[n].scaling, factors);
    std::vector<double>& values = tensors.at(spec.name).values;
    const bool by_columns = spec.use == WeightUse::SparseMatrix || !spec.name.ends_with(".weight");
    const auto at = [&](int row, int i) -> double& {
      return values[by_columns ? i * spec.rows + row : row * spec.columns + i];
    };
    std::vector<float> floats(spec.columns);
    std::vector<std::byte> quantised(row_bytes(spec.encoding, spec.columns));
    for (int row = 0; row < spec.rows; ++row) {
      for (int i = 0; i < spec.columns; ++i) floats[i] = static_cast<float>(at(row, i));
      scaling.apply(row, floats);
      quantise_row(spec.encoding, floats, quantised.data());
      decode_row(spec.encoding, quantised.data(), floats);
      scaling.undo(row, floats);
      for (int i = 0; i < spec.columns; ++i) at(row, i) = floats[i];
    }
  }
  return tensors;
}

TEST_P(Placement, AQuantisedModelIsTheModelOfItsDecodedWeights) {
  for (const reference::Version version :
       {reference::Version::V4, reference::Version::V6, reference::Version::V7}) {
    const reference::Tensors tensors = with_outliers(reference::random_model(version, kSizes, 1));
    for (const Precision precision : {Precision::Fp32, Precision::Fp16}) {
      const LoadedModel model =
          load_model(checkpoint_of(tensors), device(),
                     {.precision = precision, .quantisation = {4, 2, 1, {}, 3}});
      const Expected expected = Expected::from_reference(dequantised(tensors, model.definition),
                                                         random_tokens(60, kSizes.vocab, 1));
      expect_agreement(model, expected, Tolerance::of(precision), {1, 7, 256});
    }
  }
}

TEST_P(Placement, ASplitModelGivesTheSameAtEveryCut) {
  for (const reference::Version version : {reference::Version::V4, reference::Version::V7}) {
    const reference::Tensors tensors =
        reference::random_model(version, {100, 64, 3, 64, 96, 8, 8, 8, 8}, 1);
    const Expected expected = Expected::from_reference(tensors, random_tokens(30, 100, 1));
    for (const int layers : {0, 1, 2, 3, 99}) {
      SCOPED_TRACE(layers);
      const LoadedModel model = load_model(
          checkpoint_of(tensors), device(),
          {.precision = Precision::Fp32, .host = cpu::open({}), .device_layers = layers});
      expect_agreement(model, expected, Tolerance::of(Precision::Fp32), {7});

      // A sampled token and a whole state cross back to the first part.
      PipelinedRuntime runtime(model, {3, 16});
      Input input{{{0, {1, 2, 3}, Outputs::Last, Sampler{}}}};
      const TokenId token = runtime.infer(input).entries[0].token.value();
      runtime.copy(0, 1);
      runtime.load(2, runtime.read(0));
      EXPECT_EQ(run_all(runtime, {{{1, {LastSampled{}}}}}), run_all(runtime, {{{2, {token}}}}));

      // So does one drawn from a supplied row, after a stay in a host slot.
      const std::shared_ptr<Executor> executor = model.bind({2, 1, 0, 1});
      const std::unique_ptr<StepJob> drawing = executor->dispatch({});
      Readout readout{.samples = {{}}, .adjustments = {{42, 1}}};
      readout.samples[0].adjustments = 1;
      supply(readout, std::vector<float>(100));
      drawing->load({});
      drawing->finish(readout);
      executor->copy(0, 2);
      executor->copy(2, 1);
      const std::unique_ptr<StepJob> job = executor->dispatch({2, 0, 2});
      job->load({{{42, 0, 0, 1}, {StepRow::kSampled, 1, 0, 1}}, {0, 1}, {0, 1}, {}, 2});
      job->submit();
      job->finish({.scores = Scores::Logits, .score_rows = {0, 1}});
      const std::vector<float> rows = job->back().scores;
      EXPECT_TRUE(all_near(std::span(rows).first(100), std::span(rows).subspan(100), 0));
      EXPECT_EQ(drawing->back().tokens, std::vector{42});
    }
  }
}

}  // namespace
}  // namespace godwit::test
