#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "godwit/device.hpp"

// All that the back end asks of WebGPU. native/ implements it with wgpu-native.

namespace godwit::webgpu {

struct Features {
  bool f16 = false;
  bool subgroups = false;
};

/// The defaults are those that every WebGPU device has.
struct AdapterLimits {
  std::uint64_t binding_bytes = 128 << 20;
  int storage_buffers = 8;
  int threads = 256;
  int workgroup_bytes = 16384;
};

struct Adapter {
  std::string name;
  std::string backend;  ///< "Vulkan", "Metal", ...
  DeviceKind kind = DeviceKind::IntegratedGpu;
  std::uint64_t memory = 0;
  Features features;
  AdapterLimits limits;
};

// Defined by the platform. They may outlive their Gpu.
struct Buffer;
struct Pipeline;
struct BindGroup;
struct Encoded;

/// Its offset and size are multiples of four.
struct Range {
  std::shared_ptr<Buffer> buffer;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;

  [[nodiscard]] Range part(std::uint64_t from, std::uint64_t size) const {
    return {buffer, offset + from, size};
  }
};

enum class Access { Uniform, Read, Write };

struct Dispatch {
  std::string_view kernel;  ///< For profiles.
  std::shared_ptr<Pipeline> pipeline;
  std::shared_ptr<BindGroup> bindings;
  std::array<std::uint32_t, 3> groups{};
};

struct Commands {
  std::vector<Dispatch> dispatches;
  /// Set if they will run again, so that the platform may encode them ahead of time, into `next`.
  bool recurring = false;
  std::shared_ptr<Encoded> next;
};

/// Between two buffers. With no buffer in `from`, it writes zeros.
struct Copy {
  Range from;
  Range to;
};

/// An open adapter. It is thread-safe, and once it has failed, every call throws that error.
class Gpu {
 public:
  /// Gets an error, or bytes that are valid during the call. It may be called on any thread.
  using Receiver = std::function<void(std::span<const std::byte>, std::exception_ptr)>;

  virtual ~Gpu() = default;

  [[nodiscard]] virtual std::uint64_t available_memory() const = 0;
  /// The directives with which a shader starts if it uses these features.
  [[nodiscard]] virtual std::string prelude(Features used) const = 0;

  /// A new zeroed buffer with every usage flag. Throws OutOfMemory.
  virtual Range allocate(std::uint64_t bytes) = 0;
  /// The entry point is `main`, and the bindings are those of group 0, in order.
  virtual std::shared_ptr<Pipeline> compile(std::string_view name, const std::string& wgsl,
                                            std::span<const Access> bindings) = 0;
  virtual std::shared_ptr<BindGroup> bind(const Pipeline& pipeline,
                                          std::span<const Range> ranges) = 0;

  // These take effect in call order, and may return before they do.
  virtual void write(const Range& to, std::vector<std::byte> bytes) = 0;
  virtual void copy(std::vector<Copy> copies) = 0;
  virtual void run(std::shared_ptr<Commands> commands) = 0;
  /// Delivers the ranges, concatenated. With no ranges, it signals that all earlier work is done.
  virtual void read(std::vector<Range> ranges, Receiver receiver) = 0;

  /// Blocks until `done()`, which only a Receiver may make true.
  virtual void wait(const std::function<bool()>& done) = 0;
};

/// Throws NotFound, with the cause and a remedy, if there is none.
std::vector<Adapter> find_adapters();

/// Opens an adapter of find_adapters(), with all its features and limits.
std::shared_ptr<Gpu> open_adapter(int index);

}  // namespace godwit::webgpu
