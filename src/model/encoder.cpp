#include "model/encoder.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "graph/device.hpp"
#include "graph/quantise.hpp"

namespace godwit {

WeightEncoder::WeightEncoder(const Checkpoint& checkpoint, int threads,
                             std::span<const ChannelSet> equalised)
    : checkpoint_(checkpoint),
      factors_(checkpoint.factors()),
      pool_(threads),
      scratch_(pool_.size()) {
  for (const ChannelSet& set : equalised) {
    if (!factors_.contains(set.name)) factors_[set.name] = equalising_factors(checkpoint, set);
  }
}

void WeightEncoder::encode(const WeightSource& source, const WeightSpec& spec, const Sink& sink) {
  constexpr std::int64_t kBlockBytes = 16 << 20;
  constexpr int kTaskRows = 32;
  const Checkpoint::Tensor nothing{.open = [] { return TensorView{}; }};
  const Checkpoint::Tensor& tensor =
      source.tensor.empty() ? nothing : checkpoint_.at(source.tensor);
  const bool as_stored = tensor.quantised && is_quantised(spec.encoding);
  const ScalingFactors scaling(source.scaling, factors_);
  TensorView view;
  if (!as_stored) {
    view = tensor.read(buffer_);
    if (is_integer(view.dtype)) {
      fail(ErrorCode::BadFormat, "{}: {} holds integers. Use a checkpoint of bf16, fp16 or fp32.",
           checkpoint_.name(), spec.name);
    }
    if (source.prepare) view = source.prepare(view);
  }

  const std::int64_t stride = row_bytes(spec.encoding, spec.columns);
  const auto block_rows = static_cast<int>(round_up(kBlockBytes / stride + 1, Weight::kRowBlock));
  for (int first = 0; first < spec.rows; first += block_rows) {
    const int rows = std::min(block_rows, spec.rows - first);
    const auto bytes = static_cast<std::size_t>(rows * stride);
    if (staging_.size() < bytes) staging_.resize(bytes);
    pool_.run(ceil_div(rows, kTaskRows), [&](std::int64_t task, int thread) {
      const std::int64_t row = task * kTaskRows;
      const std::int64_t count = std::min<std::int64_t>(kTaskRows, rows - row);
      std::byte* out = staging_.data() + row * stride;
      if (as_stored) {
        tensor.quantised->read(first + row, std::span(out, count * stride));
        for (std::int64_t n = 0; n < count; ++n) {
          if (!has_finite_scales(spec.encoding, out + n * stride, spec.columns)) refuse(spec, NAN);
        }
      } else {
        std::vector<float>& values = scratch_[thread];
        values.resize(count * spec.columns);
        view.read((first + row) * spec.columns, values);
        if (!scaling.empty()) {
          check_range(values, spec);
          // A saved model holds such a weight rounded but not scaled, and must give the same.
          if (spec.encoding == Encoding::F16)
            for (float& value : values) value = to_float(to_half(value));
          for (std::int64_t n = 0; n < count; ++n)
            scaling.apply(first + row + n,
                          std::span(values).subspan(n * spec.columns, spec.columns));
        }
        encode_values(values, spec, out);
      }
    });
    sink(first, std::span(staging_).first(bytes));
  }
}

void WeightEncoder::check_range(std::span<const float> values, const WeightSpec& spec) const {
  const float limit = spec.encoding == Encoding::F32 ? INFINITY : kHalfOverflow;
  const auto fits = [limit](float value) { return std::abs(value) < limit; };
  int all_fit = 1;
  for (const float value : values) all_fit &= static_cast<int>(fits(value));
  if (all_fit == 0) refuse(spec, *std::ranges::find_if_not(values, fits));
}

void WeightEncoder::encode_values(std::span<const float> values, const WeightSpec& spec,
                                  std::byte* out) const {
  check_range(values, spec);
  if (spec.encoding == Encoding::F32) {
    std::ranges::copy(values, reinterpret_cast<float*>(out));
  } else if (spec.encoding == Encoding::F16) {
    std::ranges::transform(values, reinterpret_cast<Half*>(out),
                           [](float value) { return to_half(value); });
  } else {
    const std::int64_t stride = row_bytes(spec.encoding, spec.columns);
    for (std::size_t first = 0; first < values.size(); first += spec.columns, out += stride) {
      quantise_row(spec.encoding, values.subspan(first, spec.columns), out);
    }
  }
}

void WeightEncoder::refuse(const WeightSpec& spec, float value) const {
  checkpoint_.verify();  // Damage is the likelier cause, and no flag would help with it.
  if (std::isfinite(value)) {
    fail(ErrorCode::Numeric, "{}: {} holds {}, which {} cannot. Use --precision fp32{}.",
         checkpoint_.name(), spec.name, value, name_of(spec.encoding),
         is_quantised(spec.encoding) ? ", without quantising" : "");
  }
  fail(ErrorCode::BadFormat, "{} is damaged: {} holds {}. Download or export it again.",
       checkpoint_.name(), spec.name, value);
}

}  // namespace godwit
