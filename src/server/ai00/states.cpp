#include "server/ai00/states.hpp"

#include <cstring>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/mapped_file.hpp"

namespace godwit::server::ai00 {
namespace {

std::vector<std::int64_t> shape_of(const ModelInfo& info) {
  if (info.head_size == 0) return {info.width, std::int64_t{5} * info.layers, 1, 1};
  return {info.width, info.head_size + 2, info.layers, 1};
}

/// Both layouts put a layer's matrices between its two shift rows, and each is [a, b, value]. This
/// swaps a and b, the first of which has `outer` entries.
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

/// Takes the shape and the bytes from {name, id, default, data: {shape, data}}. It stops at deeper
/// nesting, on which the library's own builder would exhaust the stack.
class CborState final : public nlohmann::json::json_sax_t {
 public:
  ForeignState state;

  bool key(std::string& name) override {
    key_ = name;
    return true;
  }
  bool number_unsigned(std::uint64_t size) override {
    if (key_ == "shape") state.shape.push_back(static_cast<std::int64_t>(size));
    return state.shape.size() <= 4;
  }
  bool binary(binary_t& bytes) override {
    if (key_ != "data") return true;
    if (bytes.empty() || bytes.size() % sizeof(float) != 0) return false;
    state.values.resize(bytes.size() / sizeof(float));
    std::memcpy(state.values.data(), bytes.data(), bytes.size());
    return true;
  }
  bool start_object(std::size_t /*size*/) override { return ++depth_ <= kMostDepth; }
  bool start_array(std::size_t /*size*/) override { return ++depth_ <= kMostDepth; }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool number_integer(std::int64_t /*value*/) override { return false; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return false; }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

 private:
  static constexpr int kMostDepth = 4;

  std::string key_;
  int depth_ = 0;
};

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
  const Bytes bytes = map_file(file)->read_all();
  const std::string_view text = bytes.text();
  CborState reader;
  if (nlohmann::json::sax_parse(text.begin(), text.end(), &reader,
                                nlohmann::json::input_format_t::cbor) &&
      !reader.state.values.empty()) {
    return import_state(model, reader.state);
  }
  return model.load_state(file);
}

}  // namespace godwit::server::ai00
