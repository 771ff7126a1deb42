#pragma once

#include <string>
#include <string_view>

#include <wgpu.h>

namespace godwit::webgpu {

// clang-format off
#define GODWIT_WGPU_FUNCTIONS(X)                                                                  \
  X(CreateInstance) X(InstanceEnumerateAdapters)                                                  \
  X(AdapterGetInfo) X(AdapterInfoFreeMembers) X(AdapterGetLimits) X(AdapterHasFeature)            \
  X(AdapterRequestDevice) X(AdapterRelease)                                                       \
  X(DeviceGetQueue) X(DevicePoll) X(DeviceRelease)                                                \
  X(DeviceCreateBuffer) X(BufferMapAsync) X(BufferGetConstMappedRange) X(BufferUnmap)             \
  X(BufferRelease)                                                                                \
  X(DeviceCreateShaderModule) X(ShaderModuleRelease)                                              \
  X(DeviceCreateBindGroupLayout) X(BindGroupLayoutRelease)                                        \
  X(DeviceCreatePipelineLayout) X(PipelineLayoutRelease)                                          \
  X(DeviceCreateComputePipeline) X(ComputePipelineRelease)                                        \
  X(DeviceCreateBindGroup) X(BindGroupRelease)                                                    \
  X(DeviceCreateCommandEncoder) X(CommandEncoderCopyBufferToBuffer) X(CommandEncoderClearBuffer)  \
  X(CommandEncoderBeginComputePass) X(CommandEncoderFinish) X(CommandEncoderRelease)              \
  X(ComputePassEncoderSetPipeline) X(ComputePassEncoderSetBindGroup)                              \
  X(ComputePassEncoderDispatchWorkgroups) X(ComputePassEncoderEnd) X(ComputePassEncoderRelease)   \
  X(CommandBufferRelease) X(QueueWriteBuffer) X(QueueSubmit) X(QueueRelease)
// clang-format on

/// wgpu-native's functions. It is opened at run time, so the program also starts without it.
struct Library {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name.
#define GODWIT_WGPU_MEMBER(name) decltype(&wgpu##name) name = nullptr;
  GODWIT_WGPU_FUNCTIONS(GODWIT_WGPU_MEMBER)
#undef GODWIT_WGPU_MEMBER

  WGPUInstance instance = nullptr;
};

/// Throws NotFound if it cannot be had.
const Library& wgpu();

inline WGPUStringView view_of(std::string_view text) { return {text.data(), text.size()}; }

inline std::string string_of(WGPUStringView text) {
  if (text.data == nullptr) return {};
  return text.length == WGPU_STRLEN ? std::string(text.data) : std::string(text.data, text.length);
}

}  // namespace godwit::webgpu
