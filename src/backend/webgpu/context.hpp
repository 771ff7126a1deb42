#pragma once

#include <optional>
#include <unordered_map>

#include "backend/webgpu/memory.hpp"

namespace godwit::webgpu {

/// What a device's weights and executors share. It is thread-safe.
class Context {
 public:
  Context(std::shared_ptr<Gpu> gpu, Adapter adapter);

  [[nodiscard]] Gpu& gpu() const { return *gpu_; }
  [[nodiscard]] const Features& features() const { return adapter_.features; }
  [[nodiscard]] const AdapterLimits& limits() const { return adapter_.limits; }
  [[nodiscard]] DeviceKind kind() const { return adapter_.kind; }
  /// On a software GPU, compiling a kernel takes far longer than running it.
  [[nodiscard]] bool is_software() const { return kind() == DeviceKind::SoftwareGpu; }

  Arena& vectors() { return vectors_; }
  Arena& matrices() { return matrices_; }

  /// Throws OutOfMemory if a kernel could not bind so much. `what` is plural.
  void check_binding(std::uint64_t bytes, std::string_view what) const;
  /// Replaces a buffer that is smaller than `bytes`, and says whether it did.
  bool grow(Range& buffer, std::uint64_t bytes, std::string_view what) const;

  /// As Gpu::write, but with back-pressure, so that host copies do not pile up.
  void upload(const Range& to, std::vector<std::byte> bytes);

  /// The pipeline of this key, which `make` compiles the first time.
  std::shared_ptr<Pipeline> pipeline(const std::string& key,
                                     const std::function<std::shared_ptr<Pipeline>()>& make);

 private:
  std::shared_ptr<Gpu> gpu_;
  Adapter adapter_;
  Arena vectors_;
  Arena matrices_;

  std::mutex uploading_;
  std::uint64_t uploaded_ = 0;  ///< Since the mark.
  std::optional<Download> mark_;

  std::mutex pipelines_mutex_;
  std::unordered_map<std::string, std::shared_ptr<Pipeline>> pipelines_;
};

}  // namespace godwit::webgpu
