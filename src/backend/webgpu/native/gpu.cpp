#include "backend/webgpu/gpu.hpp"

#include <thread>

#include "backend/webgpu/native/queue.hpp"
#include "base/error.hpp"

namespace godwit::webgpu {
namespace {

WGPUBufferBindingType binding_type(Access access) {
  if (access == Access::Uniform) return WGPUBufferBindingType_Uniform;
  return access == Access::Read ? WGPUBufferBindingType_ReadOnlyStorage
                                : WGPUBufferBindingType_Storage;
}

class NativeGpu final : public Gpu {
 public:
  explicit NativeGpu(NativeAdapter adapter)
      : adapter_(std::move(adapter)),
        session_(std::make_shared<NativeSession>(adapter_)),
        queue_(std::make_shared<Queue>(session_)),
        thread_([queue = queue_] { queue->work(); }) {}

  ~NativeGpu() override {
    queue_->stop();
    // A receiver may have held the last reference.
    thread_.get_id() == std::this_thread::get_id() ? thread_.detach() : thread_.join();
  }

  [[nodiscard]] std::uint64_t available_memory() const override {
    return adapter_.memory().available;
  }

  // wgpu enables subgroups implicitly, and rejects the directive.
  [[nodiscard]] std::string prelude(Features used) const override {
    return used.f16 ? "enable f16;\n" : "";
  }

  Range allocate(std::uint64_t bytes) override {
    return make_buffer(session_, bytes,
                       WGPUBufferUsage_Storage | WGPUBufferUsage_Uniform | WGPUBufferUsage_CopySrc |
                           WGPUBufferUsage_CopyDst);
  }

  std::shared_ptr<Pipeline> compile(std::string_view name, const std::string& wgsl,
                                    std::span<const Access> bindings) override {
    const std::string action = fmt::format("compile the kernel {}", name);
    session_->check(action);
    WGPUDevice device = session_->device();

    const WGPUShaderSourceWGSL source{{nullptr, WGPUSType_ShaderSourceWGSL}, view_of(wgsl)};
    const WGPUShaderModuleDescriptor shader_info{&source.chain, view_of(name)};
    const Owned shader(session_, wgpu().DeviceCreateShaderModule(device, &shader_info),
                       wgpu().ShaderModuleRelease, action);

    Owned group = make_layout(bindings, action);
    WGPUBindGroupLayout only = group.get();
    const WGPUPipelineLayoutDescriptor layout_info{.bindGroupLayoutCount = 1,
                                                   .bindGroupLayouts = &only};
    const Owned layout(session_, wgpu().DeviceCreatePipelineLayout(device, &layout_info),
                       wgpu().PipelineLayoutRelease, action);

    const WGPUComputePipelineDescriptor info{
        .layout = layout.get(), .compute = {.module = shader.get(), .entryPoint = view_of("main")}};
    return std::make_shared<Pipeline>(
        std::move(group), Owned(session_, wgpu().DeviceCreateComputePipeline(device, &info),
                                wgpu().ComputePipelineRelease, action));
  }

  std::shared_ptr<BindGroup> bind(const Pipeline& pipeline,
                                  std::span<const Range> ranges) override {
    constexpr std::string_view kAction = "bind buffers";
    session_->check(kAction);
    std::vector<WGPUBindGroupEntry> entries(ranges.size());
    for (std::uint32_t n = 0; n < entries.size(); ++n)
      entries[n] = {nullptr, n, ranges[n].buffer->handle.get(), ranges[n].offset, ranges[n].bytes};
    const WGPUBindGroupDescriptor info{
        .layout = pipeline.layout.get(), .entryCount = entries.size(), .entries = entries.data()};
    return std::make_shared<BindGroup>(
        Owned(session_, wgpu().DeviceCreateBindGroup(session_->device(), &info),
              wgpu().BindGroupRelease, kAction));
  }

  void write(const Range& to, std::vector<std::byte> bytes) override {
    queue_->post(Queue::Write{to, std::move(bytes)});
  }
  void copy(std::vector<Copy> copies) override { queue_->post(std::move(copies)); }
  void run(std::shared_ptr<Commands> commands) override { queue_->post(std::move(commands)); }
  void read(std::vector<Range> ranges, Receiver receiver) override {
    queue_->post(Queue::Read{std::move(ranges), std::move(receiver)});
  }
  void wait(const std::function<bool()>& done) override { queue_->wait(done); }

 private:
  Owned<WGPUBindGroupLayout> make_layout(std::span<const Access> bindings,
                                         std::string_view action) {
    std::vector<WGPUBindGroupLayoutEntry> entries(bindings.size());
    for (std::uint32_t n = 0; n < entries.size(); ++n)
      entries[n] = {nullptr, n, WGPUShaderStage_Compute, {.type = binding_type(bindings[n])}};
    const WGPUBindGroupLayoutDescriptor info{.entryCount = entries.size(),
                                             .entries = entries.data()};
    return {session_, wgpu().DeviceCreateBindGroupLayout(session_->device(), &info),
            wgpu().BindGroupLayoutRelease, action};
  }

  NativeAdapter adapter_;
  std::shared_ptr<NativeSession> session_;
  std::shared_ptr<Queue> queue_;
  std::thread thread_;
};

}  // namespace

std::shared_ptr<Gpu> open_adapter(int index) {
  return std::make_shared<NativeGpu>(native_adapters().at(index));
}

}  // namespace godwit::webgpu
