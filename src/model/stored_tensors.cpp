#include "model/stored_tensors.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/error.hpp"
#include "base/quote.hpp"

namespace godwit {
namespace {

using Tensor = Checkpoint::Tensor;

/// A tensor that applies `function` to another's elements, starting at element `first`.
template <class Function = std::identity>
Tensor derived(const Tensor& from, const Shape& shape, std::int64_t first, Function function = {}) {
  return {shape, [open = from.open, shape, first, function] {
            std::vector<float> values(element_count(shape));
            open().read(first, values);
            std::ranges::transform(values, values.begin(), function);
            return TensorView::contiguous(DType::F32, shape, Bytes::own(std::move(values)));
          }};
}

/// Only low-rank factors and states are stored transposed, and their blocks are not kept.
Tensor transposed(const Tensor& from) {
  Shape shape = from.shape;
  std::iter_swap(shape.rbegin(), shape.rbegin() + 1);
  return {.shape = shape,
          .open = [open = from.open] { return open().transposed(); },
          .bits = from.bits,
          .open_corner =
              [from](std::int64_t height, std::int64_t width) {
                return from.corner(width, height).transposed();
              }};
}

Checkpoint::Quantised rescaled(Checkpoint::Quantised quantised, std::int64_t columns,
                               int exponent) {
  const QuantisedSections sections(quant_layout_of(quantised.encoding), columns);
  quantised.read = [read = quantised.read, sections, exponent](std::int64_t first_row,
                                                               std::span<std::byte> rows) {
    read(first_row, rows);
    for (std::int64_t row = 0; row < std::ssize(rows); row += sections.end) {
      // The offsets follow the scales, and both are fp16.
      for (std::int64_t at = row + sections.scales; at < row + sections.factors; at += 2) {
        Half value{};
        std::memcpy(&value, &rows[at], sizeof value);
        value = to_half(std::ldexp(to_float(value), exponent));
        std::memcpy(&rows[at], &value, sizeof value);
      }
    }
  };
  return quantised;
}

/// The number after "blocks.", or 0.
int layer_of(std::string_view name) {
  name.remove_prefix(name.find('.') + 1);
  int layer = 0;
  std::from_chars(name.data(), name.data() + name.size(), layer);
  return layer;
}

bool is_token_vector(std::string_view name) {
  constexpr auto kOthers = std::to_array<std::string_view>({"w0", "a0", "v0", "k_k", "k_a"});
  const std::string_view last = name.substr(name.rfind('.') + 1);
  const std::string_view stem = last.substr(0, last.size() - 1);
  return stem == "x_" || stem == "time_mix_" || stem == "time_maa_" ||
         std::ranges::count(kOthers, last) > 0;
}

}  // namespace

void StoredTensors::insert(const std::string& name, Tensor tensor) {
  if (!tensors_.emplace(name, std::move(tensor)).second) {
    fail(ErrorCode::BadFormat, "{} holds the tensor {} twice. Convert the model again.", name_,
         quote(name));
  }
}

void StoredTensors::add(const TensorFile& file) {
  const auto shared = std::make_shared<const TensorFile>(file);
  files_.push_back(shared);
  for (const auto& [name, entry] : shared->tensors) {
    Tensor tensor{.shape = entry.shape,
                  .open = [shared, key = name] { return shared->view(key); },
                  .open_into = [shared, key = name](
                                   ReadBuffer& buffer) { return shared->view(key, &buffer); },
                  .open_corner =
                      [shared, matrix = &entry](std::int64_t rows, std::int64_t columns) {
                        return shared->corner(*matrix, rows, columns);
                      }};
    if (entry.blocks) tensor.bits = quant_layout_of(*entry.blocks).bits;
    if (entry.blocks && entry.shape.size() == 2) {
      tensor.quantised = {
          *entry.blocks, false,
          [shared, blocks = &entry](std::int64_t first_row, std::span<std::byte> rows) {
            shared->read_quantised(*blocks, first_row, rows);
          }};
    }
    insert(name, std::move(tensor));
  }
}

Shape StoredTensors::shape(std::string_view tensor) const {
  const auto found = tensors_.find(tensor);
  return found == tensors_.end() ? Shape() : found->second.shape;
}

int StoredTensors::version() const {
  if (has("blocks.0.att.r_k")) return 7;
  if (has("blocks.0.att.time_maa_x") || has("blocks.0.att.time_mix_x")) return 6;
  return has("blocks.0.att.ln_x.weight") ? 5 : 4;
}

void StoredTensors::rename(const NameTable& table) {
  for (const auto& [name, tensor] : std::exchange(tensors_, {})) {
    const Renamed official = table.to_official(name).value_or(Renamed{name});
    insert(official.name,
           official.transposed && tensor.shape.size() >= 2 ? transposed(tensor) : tensor);
  }
}

void StoredTensors::split_mixes(int version) {
  const std::span<const std::string_view> parts = mix_names(version);
  for (const auto& [name, tensor] : std::exchange(tensors_, {})) {
    if (!name.ends_with(kFusedMixes)) {
      insert(name, tensor);
      continue;
    }
    const std::string block = name.substr(0, name.size() - kFusedMixes.size());
    const std::int64_t width = tensor.shape.empty() ? 0 : tensor.shape.back();
    if (width == 0 || element_count(tensor.shape) / width != std::ssize(parts)) {
      fail(ErrorCode::BadFormat,
           "{}: the fused mix vectors of {} should be {} rows, but have the shape {}. Convert the "
           "model again.",
           name_, quote(block), parts.size(), to_string(tensor.shape));
    }
    for (std::int64_t i = 0; i < std::ssize(parts); ++i)
      insert(block + std::string(parts[i]), derived(tensor, {1, 1, width}, i * width));
  }
}

void StoredTensors::restore_vector_shapes() {
  for (auto& [name, tensor] : tensors_) {
    if (is_token_vector(name) && tensor.shape.size() < 3)
      tensor = derived(tensor, {1, 1, element_count(tensor.shape)}, 0);
  }
}

void StoredTensors::reshape(std::string_view ending,
                            const std::function<Shape(const Shape&)>& shape) {
  for (auto& [name, tensor] : tensors_) {
    if (!name.ends_with(ending)) continue;
    const Shape wanted = shape(tensor.shape);
    if (element_count(wanted) != element_count(tensor.shape)) {
      fail(ErrorCode::BadFormat,
           "{}: {} has the shape {}, which cannot be read as {}. Convert the model again.", name_,
           quote(name), to_string(tensor.shape), to_string(wanted));
    }
    tensor = derived(tensor, wanted, 0);
  }
}

void StoredTensors::transform(std::string_view ending, float (*function)(float)) {
  for (auto& [name, tensor] : tensors_) {
    if (name.ends_with(ending)) tensor = derived(tensor, tensor.shape, 0, function);
  }
}

void StoredTensors::rescale(std::string_view ending, const std::function<int(int)>& exponent) {
  for (auto& [name, tensor] : tensors_) {
    const int power = name.ends_with(ending) ? exponent(layer_of(name)) : 0;
    if (power == 0) continue;
    const float factor = std::ldexp(1.0F, power);
    const auto scale = [factor](float x) { return x * factor; };
    Tensor result = derived(tensor, tensor.shape, 0, scale);
    result.bits = std::min(tensor.bits, 8);  // The division left many values subnormal in fp16.
    result.open_corner = [from = tensor, scale](std::int64_t rows, std::int64_t columns) {
      const TensorView part = from.corner(rows, columns);
      return derived({part.shape, [part] { return TensorView(part); }}, part.shape, 0, scale)
          .open();
    };
    if (tensor.quantised)
      result.quantised = rescaled(*tensor.quantised, tensor.shape.back(), power);
    tensor = std::move(result);
  }
}

Checkpoint StoredTensors::finish() && {
  return {std::move(name_), std::move(tensors_), std::move(files_)};
}

}  // namespace godwit
