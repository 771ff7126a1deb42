#include "server/ai00/state_cbor.hpp"

#include <cstring>

#include <cbor.h>

namespace godwit::server::ai00 {
namespace {

/// Collects the numbers after the key "shape" and the bytes after the key "data".
struct CborFields {
  static constexpr std::size_t kMostSizes = 4;

  std::string_view key;
  std::vector<std::int64_t> shape;
  std::string_view data;
};

cbor_callbacks field_callbacks() {
  cbor_callbacks callbacks = cbor_empty_callbacks;
  const auto on_number = [](void* context, auto number) {
    auto& fields = *static_cast<CborFields*>(context);
    if (fields.key == "shape") fields.shape.push_back(static_cast<std::int64_t>(number));
  };
  callbacks.uint8 = on_number;
  callbacks.uint16 = on_number;
  callbacks.uint32 = on_number;
  callbacks.uint64 = on_number;
  callbacks.string = [](void* context, cbor_data text, auto length) {
    static_cast<CborFields*>(context)->key = {reinterpret_cast<const char*>(text), length};
  };
  callbacks.byte_string = [](void* context, cbor_data bytes, auto length) {
    auto& fields = *static_cast<CborFields*>(context);
    if (fields.key == "data") fields.data = {reinterpret_cast<const char*>(bytes), length};
  };
  return callbacks;
}

}  // namespace

// libcbor's streaming decoder neither recurses nor allocates, so no input can exhaust the memory.
std::optional<ForeignState> parse_cbor_state(std::string_view bytes) {
  const cbor_callbacks callbacks = field_callbacks();
  CborFields fields;
  while (!bytes.empty()) {
    const cbor_decoder_result item = cbor_stream_decode(reinterpret_cast<cbor_data>(bytes.data()),
                                                        bytes.size(), &callbacks, &fields);
    if (item.status != CBOR_DECODER_FINISHED || fields.shape.size() > CborFields::kMostSizes)
      return std::nullopt;
    bytes.remove_prefix(item.read);
  }
  if (fields.data.empty() || fields.data.size() % sizeof(float) != 0) return std::nullopt;
  ForeignState state;
  state.shape = std::move(fields.shape);
  state.values.resize(fields.data.size() / sizeof(float));
  std::memcpy(state.values.data(), fields.data.data(), fields.data.size());
  return state;
}

}  // namespace godwit::server::ai00
