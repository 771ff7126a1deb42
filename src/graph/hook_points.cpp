#include <algorithm>
#include <array>

#include "godwit/hooks.hpp"

namespace godwit {
namespace {

// In the order of the enumeration.
constexpr std::array kNames{"PostEmbedLoaded",
                            "PostEmbedLayerNorm",
                            "PreAtt",
                            "PostAttLayerNorm",
                            "PreAttTokenShift",
                            "PostAttTokenShift",
                            "PreAttTokenShiftAdapt",
                            "PostAttTokenShiftAdaptActivate",
                            "PostAttTokenShiftAdapt",
                            "PreAttGatedTokenShift",
                            "PostAttGatedTokenShift",
                            "PreAttLinear",
                            "PostAttLinear",
                            "PreAttTimeDecayAdapt",
                            "PostAttTimeDecayAdaptActivate",
                            "PostAttTimeDecayAdapt",
                            "PreAttTimeDecayActivate",
                            "PostAttTimeDecayActivate",
                            "PreAttAdapt",
                            "PostAttAdapt",
                            "PreAttControl",
                            "PostAttControl",
                            "PreAttValueResidual",
                            "PostAttValueResidual",
                            "PreAttTimeMix",
                            "PostAttTimeMix",
                            "PreAttGate",
                            "PostAttGate",
                            "PreAttOut",
                            "PostAttOut",
                            "PostAtt",
                            "PreFfn",
                            "PostFfnLayerNorm",
                            "PreFfnTokenShift",
                            "PostFfnTokenShift",
                            "PreFfnLinear",
                            "PostFfnActivate",
                            "PostFfnLinear",
                            "PreFfnChannelMix",
                            "PostFfnChannelMix",
                            "PostFfn",
                            "PreHead",
                            "PostHeadLayerNorm",
                            "PostHead"};

static_assert(kNames.size() == static_cast<std::size_t>(HookPoint::PostHead) + 1);

}  // namespace

std::string_view name_of(HookPoint point) { return kNames[static_cast<int>(point)]; }

std::optional<HookPoint> hook_point_named(std::string_view name) {
  const auto found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<HookPoint>(found - kNames.begin());
}

}  // namespace godwit
