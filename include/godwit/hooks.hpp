#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "godwit/export.h"

namespace godwit {

/// Places in the forward pass, in its order. docs/hooks.md says which versions have which.
enum class HookPoint {
  // The input.
  PostEmbedLoaded,
  PostEmbedLayerNorm,
  // Each layer's time mix.
  PreAtt,
  PostAttLayerNorm,
  PreAttTokenShift,
  PostAttTokenShift,
  PreAttTokenShiftAdapt,
  PostAttTokenShiftAdaptActivate,
  PostAttTokenShiftAdapt,
  PreAttGatedTokenShift,
  PostAttGatedTokenShift,
  PreAttLinear,
  PostAttLinear,
  PreAttTimeDecayAdapt,
  PostAttTimeDecayAdaptActivate,
  PostAttTimeDecayAdapt,
  PreAttTimeDecayActivate,
  PostAttTimeDecayActivate,
  PreAttAdapt,
  PostAttAdapt,
  PreAttControl,
  PostAttControl,
  PreAttValueResidual,
  PostAttValueResidual,
  PreAttTimeMix,
  PostAttTimeMix,
  PreAttGate,
  PostAttGate,
  PreAttOut,
  PostAttOut,
  PostAtt,
  // Each layer's channel mix.
  PreFfn,
  PostFfnLayerNorm,
  PreFfnTokenShift,
  PostFfnTokenShift,
  PreFfnLinear,
  PostFfnActivate,
  PostFfnLinear,
  PreFfnChannelMix,
  PostFfnChannelMix,
  PostFfn,
  // The output.
  PreHead,
  PostHeadLayerNorm,
  PostHead,
};

constexpr bool is_in_layer(HookPoint point) {
  return point >= HookPoint::PreAtt && point <= HookPoint::PostFfn;
}

GODWIT_API std::string_view name_of(HookPoint point);
GODWIT_API std::optional<HookPoint> hook_point_named(std::string_view name);

/// A buffer's rows in one step, on the host. They may be changed.
struct HostRows {
  float* data = nullptr;
  std::size_t stride = 0;
  std::size_t width = 0;
  std::span<const int>
      slots;  ///< The slot of each row. A slot's rows are in the order of its tokens.

  [[nodiscard]] std::size_t size() const { return slots.size(); }
  std::span<float> operator[](std::size_t row) const { return {data + row * stride, width}; }
};

/// Runs in every step, on the thread that submits it. An exception fails the step, after which its
/// sequences must be reset.
using HostCallback = std::function<void(std::span<const HostRows> buffers)>;

/// Where a hook adds its operations. They are recorded once, as the model loads, and run in every
/// step.
class GODWIT_API HookSite {
 public:
  struct Buffer {
    int index = -1;
    int width = 0;
  };
  /// A buffer, a value for each channel, or one value for all channels.
  using Operand = std::variant<Buffer, std::vector<float>, float>;

  virtual ~HookSite() = default;

  [[nodiscard]] virtual HookPoint point() const = 0;
  /// -1 at the input, and the number of layers at the output.
  [[nodiscard]] virtual int layer() const = 0;

  /// The buffers that hold a value at this point. The most recently written comes last.
  [[nodiscard]] virtual std::vector<std::string> buffer_names() const = 0;
  virtual Buffer buffer(std::string_view name) = 0;
  /// A buffer for hooks to use, with the same rows as `like`. It starts each step as zeros, and
  /// keeps its values from one hook point to the next.
  virtual Buffer scratch(const std::string& name, Buffer like, int width) = 0;

  /// A copy of a part of this layer's state, such as "wkv", with one row for each slot in the step.
  virtual Buffer read_state(std::string_view part) = 0;
  virtual void write_state(std::string_view part, Buffer from) = 0;

  /// out = a * b + c, element by element. `out` may be one of the operands.
  virtual void multiply_add(Buffer out, const Operand& a, const Operand& b, const Operand& c) = 0;
  /// out = matrix · in, with the matrix given row by row as [out.width, in.width].
  virtual void project(Buffer out, std::vector<float> matrix, Buffer in) = 0;
  /// Synchronises the device, passes the buffers to the callback, and uploads its changes.
  virtual void on_host(const std::vector<Buffer>& buffers, HostCallback callback) = 0;
};

struct Hook {
  HookPoint point = HookPoint::PostFfn;
  std::optional<int> layer;  ///< By default, every layer.
  std::function<void(HookSite&)> build;
};

}  // namespace godwit
