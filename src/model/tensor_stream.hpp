#pragma once

#include "formats/streamed_tensor.hpp"
#include "model/encoder.hpp"

namespace godwit {

/// The tensor that `source` makes, in this shape and as F32 or F16, for writing under `name`. The
/// encoder must outlive it.
StreamedTensor stream_tensor(WeightEncoder& encoder, std::string name, const WeightSource& source,
                             const Shape& shape, DType dtype);

/// A weight's quantised rows, as U8 [rows, bytes of a row].
StreamedTensor stream_quantised(WeightEncoder& encoder, const WeightSource& source,
                                const WeightSpec& spec);

}  // namespace godwit
