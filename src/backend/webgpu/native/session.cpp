#include "backend/webgpu/native/session.hpp"

#include <optional>

#include "base/error.hpp"
#include "base/progress.hpp"

namespace godwit::webgpu {
namespace {

struct Report {
  WGPUErrorType type;
  std::string message;
};

// wgpu reports an error during the call that caused it. Error scopes would mix up threads.
thread_local std::optional<Report> reported;

void on_error(const WGPUDevice* /*device*/, WGPUErrorType type, WGPUStringView message,
              void* /*first*/, void* /*second*/) {
  if (!reported) reported = {type, string_of(message)};
}

void on_loss(const WGPUDevice* /*device*/, WGPUDeviceLostReason /*reason*/,
             WGPUStringView /*message*/, void* session, void* /*unused*/) {
  static_cast<NativeSession*>(session)->end_as_lost();
}

void on_device(WGPURequestDeviceStatus /*status*/, WGPUDevice device, WGPUStringView message,
               void* result, void* refusal) {
  *static_cast<WGPUDevice*>(result) = device;
  *static_cast<std::string*>(refusal) = string_of(message);
}

}  // namespace

NativeSession::NativeSession(const NativeAdapter& adapter) : name_(adapter.description.name) {
  const WGPUDeviceDescriptor descriptor{
      .requiredFeatureCount = adapter.features.size(),
      .requiredFeatures = adapter.features.data(),
      .requiredLimits = &adapter.limits,
      .deviceLostCallbackInfo = {.mode = WGPUCallbackMode_AllowSpontaneous,
                                 .callback = on_loss,
                                 .userdata1 = this},
      .uncapturedErrorCallbackInfo = {.callback = on_error}};
  std::string refusal;
  // wgpu-native calls back before it returns.
  wgpu().AdapterRequestDevice(adapter.handle.get(), &descriptor,
                              {nullptr, WGPUCallbackMode_AllowSpontaneous, on_device,
                               static_cast<void*>(&device_), &refusal});
  if (device_ == nullptr) {
    if (refusal.find("Not enough memory") != std::string::npos) {
      fail(ErrorCode::OutOfMemory,
           "{} has too little memory to be opened. Close what is using it, or use --device cpu.",
           name_);
    }
    fail(ErrorCode::Device, "cannot open {}. Update its driver, or use --device cpu. {}", name_,
         refusal);
  }
  queue_ = wgpu().DeviceGetQueue(device_);
}

NativeSession::~NativeSession() {
  if (ended()) return;
  wgpu().QueueRelease(queue_);
  wgpu().DeviceRelease(device_);
}

void NativeSession::check(std::string_view action) {
  const std::optional<Report> report = std::exchange(reported, std::nullopt);
  // wgpu-native reports both a lost device and exhausted memory as validation errors.
  const auto says = [&](std::string_view words) {
    return report && report->message.find(words) != std::string::npos;
  };
  if (says("device is lost")) end_as_lost();
  if (ended()) std::rethrow_exception(error());
  if (!report) return;
  if (report->type == WGPUErrorType_OutOfMemory || says("Not enough memory")) {
    fail(
        ErrorCode::OutOfMemory,
        "{} has too little memory to {}. Use a smaller batch or chunk size, or quantise the model.",
        name_, action);
  }
  fail(ErrorCode::Device, "{} failed to {}: {}", name_, action, report->message);
}

void NativeSession::end(std::exception_ptr error) {
  const std::lock_guard lock(mutex_);
  if (!error_) error_ = std::move(error);
  ended_ = true;
}

void NativeSession::end_as_lost() {
  end(std::make_exception_ptr(Error(
      ErrorCode::Device,
      fmt::format("the device {} was lost: its driver was reset, or ran out of memory. Start the "
                  "program again; if this recurs, use a smaller --token-chunk-size or batch.",
                  name_))));
}

std::exception_ptr NativeSession::error() const {
  const std::lock_guard lock(mutex_);
  return error_;
}

Range make_buffer(const std::shared_ptr<NativeSession>& session, std::uint64_t bytes,
                  WGPUBufferUsage usage) {
  const std::string action = "allocate " + format_bytes(bytes);
  session->check(action);
  const WGPUBufferDescriptor descriptor{.usage = usage, .size = bytes};
  Buffer buffer{{session, wgpu().DeviceCreateBuffer(session->device(), &descriptor),
                 wgpu().BufferRelease, action}};
  return {std::make_shared<Buffer>(std::move(buffer)), 0, bytes};
}

}  // namespace godwit::webgpu
