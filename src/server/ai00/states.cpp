#include "server/ai00/states.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/file_source.hpp"
#include "server/ai00/state_cbor.hpp"

namespace godwit::server::ai00 {
namespace {

std::vector<std::int64_t> shape_of(const ModelInfo& info) {
  if (info.head_size == 0) return {info.width, std::int64_t{5} * info.layers, 1, 1};
  return {info.width, info.head_size + 2, info.layers, 1};
}

/// In both layouts, a layer's matrices lie between its two token-shift rows, indexed [a, b, value].
/// This transposes a and b; a has `outer` entries.
std::vector<float> swap_axes(const ModelInfo& info, std::span<const float> values, int outer) {
  std::vector<float> swapped(values.begin(), values.end());
  const std::size_t size = info.head_size;
  if (size == 0) return swapped;
  const std::size_t inner = info.width / outer;
  for (std::size_t start = info.width; start < values.size(); start += (size + 2) * info.width) {
    for (std::size_t i = 0; i < outer * inner; ++i) {
      std::ranges::copy(values.subspan(start + i * size, size),
                        &swapped[start + (i % inner * outer + i / inner) * size]);
    }
  }
  return swapped;
}

}  // namespace

ForeignState export_state(const ModelInfo& info, const ModelState& state) {
  return {shape_of(info), swap_axes(info, state.values(), info.heads())};
}

ModelState import_state(const Model& model, const ForeignState& state) {
  const ModelInfo& info = model.info();
  const std::vector<std::int64_t> shape = shape_of(info);
  if (state.shape != shape) {
    const std::span shown =
        std::span(state.shape).first(std::min<std::size_t>(state.shape.size(), 8));
    fail(ErrorCode::InvalidArgument, "its shape is [{}], but this model's states have [{}].",
         fmt::join(shown, ", "), fmt::join(shape, ", "));
  }
  const std::int64_t count = shape[0] * shape[1] * shape[2];
  if (std::ssize(state.values) != count) {
    fail(ErrorCode::InvalidArgument, "its shape takes {} numbers, but its data has {}.", count,
         state.values.size());
  }
  return model.make_state(swap_axes(info, state.values, info.head_size));
}

ModelState read_state_file(const Model& model, const std::filesystem::path& file) {
  const std::optional<ForeignState> state = parse_cbor_state(file_source(file)->read_all().text());
  return state ? import_state(model, *state) : model.load_state(file);
}

}  // namespace godwit::server::ai00
