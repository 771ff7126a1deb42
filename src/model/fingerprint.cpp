#include "model/fingerprint.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>

#include "base/error.hpp"
#include "formats/own_file.hpp"
#include "model/definition.hpp"
#include "model/embedder.hpp"
#include "model/initial_state.hpp"
#include "model/saved_model.hpp"

// Saved files hold fingerprints, so changing what is sampled here changes their format.

namespace godwit {
namespace {

constexpr int kSampledRows = 2;
constexpr int kUnquantised = 16;

using Values = std::array<float, std::size_t{kSampledRows} * kStrip>;

struct Sample {
  int bits = kUnquantised;
  Values values{};   ///< With any adapter merged.
  Values changes{};  ///< What adapters added, as far as Godwit merged them itself.
};

}  // namespace

struct Fingerprint::Samples {
  Sample state;  ///< Zeros if the model carries none.
  std::vector<Sample> matrices;
};

namespace {

float as_half(float value) {
  constexpr float kLargest = 65504;
  return std::isnan(value) ? 0 : to_float(to_half(std::clamp(value, -kLargest, kLargest)));
}

bool is_counted_vector(std::string_view name) {
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  if (name.starts_with("ln_out.") || has(".ln")) return true;
  return (has(".x_") || has(".time_mix_") || has(".time_maa_")) && !name.ends_with("_w1") &&
         !name.ends_with("_w2");
}

/// The large matrices and the low-rank factors, except those that only some containers have.
bool is_sampled_matrix(std::string_view name, const Shape& shape) {
  if (shape.size() != 2 || name == "blocks.0.att.v1" || name == "blocks.0.att.v2") return false;
  return name.ends_with('1') || name.ends_with('2') ||
         (name.ends_with(".weight") && !is_counted_vector(name));
}

/// The parameters of the recurrence. Containers round them differently, so they are sampled rather
/// than hashed. RWKV-5's are left out, because containers also reshape them.
bool is_sampled_vector(std::string_view name, const Checkpoint& checkpoint) {
  const auto ends_with = [&](std::string_view ending) { return name.ends_with(ending); };
  constexpr std::array kOfV7{".w0", ".a0", ".v0", ".k_k", ".k_a", ".r_k"};
  constexpr std::array kOfOthers{".time_decay", ".time_first", ".time_faaaa"};
  if (std::ranges::any_of(kOfV7, ends_with)) return name != "blocks.0.att.v0";
  const bool is_v5 = checkpoint.tensors().contains("blocks.0.att.ln_x.weight") &&
                     !checkpoint.tensors().contains("blocks.0.att.time_decay_w1");
  return !is_v5 && std::ranges::any_of(kOfOthers, ends_with);
}

std::string digest_of_vectors(const Checkpoint& checkpoint) {
  std::vector<Half> halves;
  for (const auto& [name, tensor] : checkpoint.tensors()) {
    if (!is_counted_vector(name) || name.starts_with(kRerankerPrefix)) continue;
    for (const float value : tensor.open().to_floats()) halves.push_back(to_half(value));
  }
  return digest_of(std::as_bytes(std::span(halves)));
}

std::vector<Sample> sample_weights(const Checkpoint& checkpoint) {
  std::vector<Sample> samples;
  for (const auto& [name, tensor] : checkpoint.tensors()) {
    if (name.starts_with(kRerankerPrefix)) continue;  // It makes no state.
    const bool is_vector = is_sampled_vector(name, checkpoint);
    if (!is_vector && !is_sampled_matrix(name, tensor.shape)) continue;
    std::vector<float> values =
        (is_vector ? tensor.open() : tensor.corner(kSampledRows, kStrip)).to_floats();
    values.resize(Values().size());
    std::ranges::copy(values, samples.emplace_back(Sample{tensor.bits}).values.begin());
  }
  return samples;
}

Sample sample_state(const Checkpoint& checkpoint) {
  const auto is_state = [](const auto& tensor) { return tensor.first.ends_with("_state"); };
  if (std::ranges::none_of(checkpoint.tensors(), is_state)) return {};
  const Program program = define_model(checkpoint).program;
  const State carried = carried_state(checkpoint, program);
  const State blank = blank_state(program);
  Sample sample;
  // Sums, so that every value counts. Fp16 exports round the values, so they are rounded first.
  for (std::size_t i = 0; i < carried.size(); ++i)
    sample.values[i % sample.values.size()] += as_half(carried[i]) - as_half(blank[i]);
  return sample;
}

double dot(const Values& a, const Values& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

Values minus(Values a, const Values& b) {
  std::ranges::transform(a, b, a.begin(), std::minus<>());
  return a;
}

/// The largest squared distance that rounding and quantisation put between two samples of one
/// matrix: the bound of bf16's rounding, plus about twice the usual quantisation error.
double allowed_noise(const Sample& a, const Sample& b) {
  constexpr double kSubnormals = 1e-12;
  const auto share = [](int bits) { return bits >= kUnquantised ? 0.003 : std::ldexp(3.0, -bits); };
  const double energy = std::max(dot(a.values, a.values), dot(b.values, b.values));
  return energy * (std::pow(share(a.bits), 2) + std::pow(share(b.bits), 2)) + kSubnormals;
}

/// The squared distance, where 1 is what noise can explain.
double distance(const Sample& a, const Sample& b) {
  const Values difference = minus(a.values, b.values);
  return dot(difference, difference) / allowed_noise(a, b);
}

/// An outlier can spoil the quantisation of any one sample, so those are judged together.
bool are_within_noise(std::span<const Sample> a, std::span<const Sample> b) {
  constexpr double kMostOfOne = 25;
  if (a.size() != b.size()) return false;
  double excess = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const double apart = distance(a[i], b[i]);
    if (std::min(a[i].bits, b[i].bits) < kUnquantised) {
      excess += std::min(apart, kMostOfOne) - 1;
    } else if (apart > 1) {
      return false;
    }
  }
  return excess <= 0;
}

/// An adapter can change a matrix by less than its noise. But if the two sides recorded different
/// changes, the difference gives a direction to test. The values differ along it by that amount,
/// unless one side's file already had the other's adapter merged, which must be shown beyond
/// chance.
bool have_same_adapters(std::span<const Sample> a, std::span<const Sample> b) {
  double all_changes = 0;
  double expected = 0;
  double observed = 0;
  double variance = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const double weight = 1 / allowed_noise(a[i], b[i]);
    const Values change = minus(a[i].changes, b[i].changes);
    const Values difference = minus(a[i].values, b[i].values);
    all_changes += weight * (dot(a[i].changes, a[i].changes) + dot(b[i].changes, b[i].changes));
    expected += weight * dot(change, change);
    observed += weight * dot(change, difference);
    for (std::size_t n = 0; n < change.size(); ++n)
      variance += std::pow(weight * change[n] * difference[n], 2);
  }
  constexpr double kRoundingOfFactors = 1e-4;
  return expected <= kRoundingOfFactors * all_changes ||
         expected / 2 - observed > 3 * std::sqrt(variance);
}

/// As in "16:VALUES:CHANGES", with four hexadecimal digits for each value. CHANGES is omitted if
/// there are none.
std::string spell(const Sample& sample) {
  std::string text = std::to_string(sample.bits);
  const auto append = [&](const Values& values) {
    text += ':';
    for (const float value : values)
      text += fmt::format("{:04x}", static_cast<int>(to_half(value)));
  };
  append(sample.values);
  if (sample.changes != Values{}) append(sample.changes);
  return text;
}

std::optional<Sample> parse_sample(std::string_view text) {
  const auto take = [&](std::size_t length, int base, auto& number) {
    const std::string_view digits = text.substr(0, length);
    text.remove_prefix(digits.size());
    const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
    return parsed.ec == std::errc{} && parsed.ptr == digits.data() + length;
  };
  Sample sample;
  if (text.find(':') > 2 || !take(text.find(':'), 10, sample.bits) || sample.bits < 1)
    return std::nullopt;
  for (Values* values : {&sample.values, &sample.changes}) {
    if (!text.starts_with(':')) break;
    text.remove_prefix(1);
    for (float& value : *values) {
      std::uint16_t half = 0;
      if (text.size() < 4 || !take(4, 16, half)) return std::nullopt;
      value = as_half(to_float(static_cast<Half>(half)));
    }
  }
  return text.empty() ? std::optional(sample) : std::nullopt;
}

}  // namespace

Fingerprint::Fingerprint(std::string vectors, std::string_view samples, const std::string& file)
    : vectors_(std::move(vectors)) {
  if (samples.empty()) return;
  Samples all;
  for (std::size_t start = 0; start < samples.size();) {
    const std::string_view word = samples.substr(start, samples.find(' ', start) - start);
    const std::optional<Sample> sample = parse_sample(word);
    if (!sample) {
      fail(ErrorCode::BadFormat, "{} is damaged: its {} is malformed. Download or copy it again.",
           file, kSavedFingerprintKey);
    }
    (start == 0 ? all.state : all.matrices.emplace_back()) = *sample;
    start += word.size() + 1;
  }
  samples_ = std::make_shared<const Samples>(std::move(all));
}

std::string Fingerprint::samples() const {
  if (!samples_) return "";
  std::string text = spell(samples_->state);
  for (const Sample& sample : samples_->matrices) text += ' ' + spell(sample);
  return text;
}

std::string Fingerprint::digest() const {
  std::string text = vectors_;
  if (samples_) {
    for (const Sample& sample : samples_->matrices) text += spell({.values = sample.values});
  }
  return digest_of(std::as_bytes(std::span(text)));
}

std::optional<std::string> Fingerprint::difference_from(const Fingerprint& other) const {
  if (vectors_ != other.vectors_)
    return fmt::format("its norms have the digest {}, and this model's {}", vectors_,
                       other.vectors_);
  if (!samples_ || !other.samples_ || samples_ == other.samples_) return std::nullopt;
  if (!are_within_noise(samples_->matrices, other.samples_->matrices))
    return "its matrices differ from this model's, as those of another fine-tune or LoRA do";
  if (!have_same_adapters(samples_->matrices, other.samples_->matrices))
    return "its LoRA differs from this model's";
  if (distance(samples_->state, other.samples_->state) > 1)
    return "its model's file carries another initial state than this one";
  return std::nullopt;
}

Fingerprint fingerprint_of(const Checkpoint& checkpoint) {
  const Checkpoint& original = checkpoint.original();
  const std::vector<Sample> in_file = sample_weights(original);
  Fingerprint::Samples all{sample_state(original), in_file};

  // Godwit's files record the samples from before quantisation. Other programs may have copied that
  // record into a model that they changed, so it counts only if it fits.
  const Fingerprint recorded("", original.metadata(kSavedFingerprintKey), original.name());
  if (recorded.samples_ && are_within_noise(recorded.samples_->matrices, in_file))
    all.matrices = recorded.samples_->matrices;

  const std::vector<Sample> merged =
      &original == &checkpoint ? in_file : sample_weights(checkpoint);
  for (std::size_t i = 0; i < std::min(merged.size(), in_file.size()); ++i) {
    Sample& sample = all.matrices[i];
    const Values change = minus(merged[i].values, in_file[i].values);
    for (std::size_t n = 0; n < change.size(); ++n) {
      sample.values[n] = as_half(sample.values[n] + change[n]);
      sample.changes[n] = as_half(sample.changes[n] + change[n]);
    }
  }
  std::ranges::transform(all.state.values, all.state.values.begin(), as_half);

  Fingerprint fingerprint(digest_of_vectors(checkpoint));
  fingerprint.samples_ = std::make_shared<const Fingerprint::Samples>(std::move(all));
  return fingerprint;
}

}  // namespace godwit
