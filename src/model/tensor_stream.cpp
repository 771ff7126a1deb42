#include "model/tensor_stream.hpp"

namespace godwit {
namespace {

auto producer(WeightEncoder& encoder, const WeightSource& source, const WeightSpec& spec) {
  return [&encoder, source, spec](const ByteSink& sink) {
    if (spec.rows == 0) return;
    encoder.encode(source, spec, [&](int, std::span<const std::byte> rows) { sink(rows); });
  };
}

}  // namespace

StreamedTensor stream_tensor(WeightEncoder& encoder, std::string name, const WeightSource& source,
                             const Shape& shape, DType dtype) {
  const std::int64_t columns = shape.empty() ? 1 : std::max<std::int64_t>(shape.back(), 1);
  const WeightSpec spec{source.tensor, WeightUse::Matrix,
                        static_cast<int>(element_count(shape) / columns), static_cast<int>(columns),
                        dtype == DType::F16 ? Encoding::F16 : Encoding::F32};
  return {std::move(name), dtype, shape, producer(encoder, source, spec)};
}

StreamedTensor stream_quantised(WeightEncoder& encoder, const WeightSource& source,
                                const WeightSpec& spec) {
  return {source.tensor,
          DType::U8,
          {spec.rows, row_bytes(spec.encoding, spec.columns)},
          producer(encoder, source, spec)};
}

}  // namespace godwit
