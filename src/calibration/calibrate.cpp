#include "calibration/calibrate.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "calibration/allocation.hpp"
#include "calibration/divergence.hpp"
#include "calibration/stage_fit.hpp"

namespace godwit {
namespace {

/// Each matrix is tried alone in this encoding, which suits any shape.
constexpr Encoding kTrialEncoding = Encoding::NF4;

/// At most so many windows, spread evenly from the one at `first` on.
std::vector<TokenId> some_windows(std::span<const TokenId> all, std::int64_t count,
                                  std::int64_t first) {
  const std::int64_t windows = std::ssize(all) / kWindow;
  count = std::min(count, windows);
  std::vector<TokenId> tokens;
  for (std::int64_t n = 0; n < count; ++n) {
    const auto window = all.subspan((first + n * windows / count) % windows * kWindow, kWindow);
    tokens.insert(tokens.end(), window.begin(), window.end());
  }
  return tokens;
}

class Calibration {
 public:
  Calibration(const Checkpoint& checkpoint, Device& device, const CalibrationOptions& options)
      : checkpoint_(checkpoint),
        device_(device),
        options_(options),
        definition_(define_model(checkpoint, {.state_precision = Precision::Fp32})),
        layers_(definition_.info.layers),
        encoder_(checkpoint, options.threads),
        pool_(options.threads) {
    if (definition_.info.embedder) {
      fail(ErrorCode::Unsupported,
           "{} is an embedder, and calibration needs logits to measure. Use --quant all.",
           checkpoint.name());
    }
    for (const auto& [name, tensor] : checkpoint.tensors()) {
      if (!tensor.quantised && tensor.bits >= 16) continue;
      fail(ErrorCode::Unsupported,
           "{} is quantised already: {} is. Calibrate the 16-bit model that it was made from.",
           checkpoint.name(), name);
    }
    find_targets();
    set_budget();
  }

  /// Follows one variant of the model for each matrix, in which that alone is quantised.
  void measure(std::span<const TokenId> text) {
    constexpr std::int64_t kFittedWindows = 32;
    constexpr std::int64_t kMostValues = 1 << 30;  // Of all the variants together.
    const std::int64_t tried_windows = std::clamp<std::int64_t>(
        kMostValues / (std::ssize(targets_) * kWindow * definition_.info.width), 1, 4);
    const std::vector<TokenId> fitted_tokens = some_windows(text, kFittedWindows, 0);
    const std::vector<TokenId> tried_tokens = some_windows(text, tried_windows, 2);
    Activations fitted{fitted_tokens};
    Activations exact{tried_tokens};
    std::vector<Variant> variants;
    for (int layer = -1; layer <= layers_; ++layer) {
      const Stage stage = start("Measuring", layer);
      const StageFit fit = fit_of(stage, layer, fitted);
      const std::size_t earlier = variants.size();
      for (const FitTarget& target : targets_of(layer)) {
        const FitProblem problem = fit.problem(target);
        compare_encodings(problem, choices_[variants.size()]);
        Weights weights = stage.weights();
        weights[target.weight.index] =
            stand_in(stage, target, problem, fit_whole(problem, kTrialEncoding));
        Variant& variant = variants.emplace_back(Variant{exact});
        if (layer == layers_) {
          variant.head = std::move(weights);
        } else {
          StageRunner(stage, weights).run(variant.activations);
        }
      }
      if (layer < layers_) {
        StageRunner runner(stage, stage.weights());
        runner.run(exact);
        for (std::size_t n = 0; n < earlier; ++n) runner.run(variants[n].activations);
        continue;
      }
      const std::vector<double> measured = divergences(stage, exact, variants, pool_.threads);
      for (std::size_t n = 0; n < measured.size(); ++n) {
        for (EncodingChoice& choice : choices_[n]) choice.divergence *= std::max(measured[n], 1e-9);
      }
    }
  }

  Calibrated fit(const CalibrationText& text) && {
    const std::vector<Encoding> encodings = allocate_bits(choices_, budget_);
    Checkpoint::Tensors tensors = checkpoint_.tensors();
    Activations fitted{text.fitted};
    Activations exact{text.held_out};
    Variant result{exact};
    double divergence = 0;
    for (int layer = -1; layer <= layers_; ++layer) {
      const Stage stage = start("Fitting", layer);
      const StageFit fit = fit_of(stage, layer, fitted);
      Weights weights = stage.weights();
      for (const FitTarget& target : targets_of(layer)) {
        const Encoding encoding = encodings[&target - targets_.data()];
        if (!is_quantised(encoding)) continue;
        const FitProblem problem = fit.problem(target);
        FittedMatrix matrix = fit_whole(problem, encoding);
        weights[target.weight.index] = stand_in(stage, target, problem, matrix);
        tensors.at(target.tensor).quantised = as_stored(target, problem, std::move(matrix));
      }
      if (layer < layers_) {
        StageRunner(stage, stage.weights()).run(exact);
        StageRunner(stage, weights).run(result.activations);
      } else {
        result.head = std::move(weights);
        divergence = divergences(stage, exact, {&result, 1}, pool_.threads).front();
      }
    }
    return {checkpoint_.adapted(std::move(tensors)).equalised(std::move(factors_)), divergence};
  }

 private:
  void find_targets() {
    const std::vector<WeightSource>& sources = definition_.sources;
    int layer = -1;
    for (std::size_t i = 0; i < sources.size(); ++i) {
      while (layer < layers_ && i >= definition_.layers[layer + 1].weight) ++layer;
      const std::string& name = sources[i].tensor;
      // RWKV-6's token shift has several matrices in one tensor, which cannot be stored quantised.
      if (definition_.program.weights[i].use == WeightUse::Vector ||
          std::ranges::count(sources, name, &WeightSource::tensor) > 1) {
        continue;
      }
      targets_.push_back({name, {static_cast<int>(i)}, layer});
      const int inputs = has_output_rows(name) ? 1 : 0;
      choices_.push_back(encoding_choices(checkpoint_.dimension(name, 1 - inputs),
                                          checkpoint_.dimension(name, inputs), options_.bits));
    }
  }

  /// The bytes of NF4's file, and as many more or fewer as the bits differ from its 4.5.
  void set_budget() {
    const Program plain = define_model(checkpoint_, {.quantisation = {.nf4 = kAllLayers}}).program;
    double large_weights = 0;
    std::int64_t spare = -256;  // The header may be longer.
    std::int64_t least = 0;
    for (std::size_t n = 0; n < targets_.size(); ++n) {
      const WeightSpec& spec =
          *std::ranges::find(plain.weights, targets_[n].tensor, &WeightSpec::name);
      if (spec.encoding == Encoding::NF4)
        large_weights += static_cast<double>(spec.rows) * spec.columns;
      spare += spec.bytes() - choices_[n].front().bytes - 4;
      least += choices_[n].front().bytes;
    }
    const double least_bits = 4.5 - 8 * static_cast<double>(spare) / large_weights;
    if (options_.bits < least_bits) {
      fail(ErrorCode::InvalidArgument,
           "{} cannot be stored in {} bits a weight. Use --bits {:.2f} or more.",
           checkpoint_.name(), options_.bits, std::ceil(least_bits * 100) / 100);
    }
    budget_ = least + static_cast<std::int64_t>((options_.bits - least_bits) * large_weights / 8);
  }

  [[nodiscard]] std::span<const FitTarget> targets_of(int layer) const {
    return std::ranges::equal_range(targets_, layer, {}, &FitTarget::layer);
  }

  Stage start(std::string_view doing, int layer) {
    if (options_.report) {
      std::string part = fmt::format("layer {} of {}", layer + 1, layers_);
      if (layer < 0) part = "the embedding";
      if (layer == layers_) part = "the head";
      options_.report(fmt::format("{} {}", doing, part));
    }
    return {definition_, layer, device_, encoder_};
  }

  StageFit fit_of(const Stage& stage, int layer, Activations& text) {
    return {
        checkpoint_,
        stage,
        targets_of(layer),
        layer < 0 ? std::vector<ChannelSet>() : channel_sets(checkpoint_, layer, layer == layers_),
        text,
        factors_,
        pool_};
  }

  FittedMatrix fit_whole(const FitProblem& problem, Encoding encoding) {
    return fit_matrix(problem, encoding, problem.weights.shape[0], pool_);
  }

  /// Sets each choice's divergence to its error beside that of the trial, on the first rows.
  void compare_encodings(const FitProblem& problem, std::vector<EncodingChoice>& choices) {
    const std::int64_t rows = std::min<std::int64_t>(problem.weights.shape[0], 64);
    const double trial = fit_matrix(problem, kTrialEncoding, rows, pool_).error;
    for (EncodingChoice& choice : choices) {
      if (!is_quantised(choice.encoding)) continue;
      choice.divergence = trial > 0
                              ? fit_matrix(problem, choice.encoding, rows, pool_).error / trial
                              : std::pow(4, 4 - quant_layout_of(choice.encoding).bits);
    }
  }

  std::shared_ptr<const Weight> stand_in(const Stage& stage, const FitTarget& target,
                                         const FitProblem& problem, const FittedMatrix& matrix) {
    return stage.upload(target.weight, decoded(problem, matrix, pool_.threads));
  }

  static Checkpoint::Quantised as_stored(const FitTarget& target, const FitProblem& problem,
                                         FittedMatrix matrix) {
    const std::int64_t stride = row_bytes(matrix.encoding, problem.weights.shape[1]);
    const auto rows = std::make_shared<const std::vector<std::byte>>(std::move(matrix.rows));
    return {matrix.encoding, !has_output_rows(target.tensor),
            [rows, stride](std::int64_t first_row, std::span<std::byte> out) {
              std::copy_n(rows->begin() + first_row * stride, out.size(), out.begin());
            }};
  }

  const Checkpoint& checkpoint_;
  Device& device_;
  const CalibrationOptions& options_;
  Definition definition_;
  int layers_;
  WeightEncoder encoder_;
  GemmPool pool_;
  std::vector<FitTarget> targets_;                    ///< In the order of the forward pass.
  std::vector<std::vector<EncodingChoice>> choices_;  ///< For each target.
  std::int64_t budget_ = 0;
  Checkpoint::Factors factors_;
};

}  // namespace

Calibrated calibrate(const Checkpoint& checkpoint, const CalibrationText& text, Device& device,
                     const CalibrationOptions& options) {
  Calibration calibration(checkpoint, device, options);
  calibration.measure(text.fitted);
  return std::move(calibration).fit(text);
}

}  // namespace godwit
