// backend/webgpu/gpu.hpp on the browser's WebGPU, by way of web/engine/gpu.js.

#include "backend/webgpu/gpu.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "browser/host.hpp"

namespace godwit::webgpu {

// Lists cross as doubles: a range is (buffer, offset, bytes), and a dispatch is (pipeline,
// bindings, x, y, z).
extern "C" {
/// Leaves the adapter's description as JSON.
int GODWIT_IMPORT(gpu_find)();
int GODWIT_IMPORT(gpu_open)();
int GODWIT_IMPORT(gpu_allocate)(double bytes);
int GODWIT_IMPORT(gpu_compile)(const char* name, std::size_t name_size, const char* wgsl,
                               std::size_t wgsl_size, const double* accesses, std::size_t count);
int GODWIT_IMPORT(gpu_bind)(int pipeline, const double* ranges, std::size_t count);
void GODWIT_IMPORT(gpu_release)(int handle);
int GODWIT_IMPORT(gpu_write)(int buffer, double offset, const std::byte* bytes, std::size_t size);
int GODWIT_IMPORT(gpu_copy)(const double* ranges, std::size_t count);
int GODWIT_IMPORT(gpu_run)(const double* dispatches, std::size_t count);
int GODWIT_IMPORT(gpu_read)(const double* ranges, std::size_t count, std::byte* to);
/// Waits until the GPU has done all that it was given.
int GODWIT_IMPORT(gpu_drain)();
}

namespace {

int checked(int result) { return browser::checked(result, ErrorCode::Device); }

/// Owns an object of JavaScript's.
class Handle {
 public:
  explicit Handle(int id) : id_(id) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { gpu_release(id_); }

  [[nodiscard]] int id() const { return id_; }

 private:
  int id_;
};

}  // namespace

struct Buffer : Handle {
  using Handle::Handle;
};

struct Pipeline : Handle {
  using Handle::Handle;
};

struct BindGroup : Handle {
  using Handle::Handle;
  std::vector<Range> ranges;  ///< A released buffer is destroyed at once, even if it is bound.
};

namespace {

void append(const Range& range, std::vector<double>& list) {
  list.insert(list.end(), {static_cast<double>(range.buffer ? range.buffer->id() : 0),
                           static_cast<double>(range.offset), static_cast<double>(range.bytes)});
}

std::vector<double> list_of(std::span<const Range> ranges) {
  std::vector<double> list;
  for (const Range& range : ranges) append(range, list);
  return list;
}

class BrowserGpu final : public Gpu {
 public:
  /// A browser does not tell, so running out shows only when an allocation fails.
  [[nodiscard]] std::uint64_t available_memory() const override { return std::uint64_t{1} << 40; }

  [[nodiscard]] std::string prelude(Features used) const override {
    return std::string(used.f16 ? "enable f16;\n" : "") +
           (used.subgroups ? "enable subgroups;\n" : "");
  }

  Range allocate(std::uint64_t bytes) override {
    const int id =
        browser::checked(gpu_allocate(static_cast<double>(bytes)), ErrorCode::OutOfMemory);
    return {std::make_shared<Buffer>(id), 0, bytes};
  }

  std::shared_ptr<Pipeline> compile(std::string_view name, const std::string& wgsl,
                                    std::span<const Access> bindings) override {
    std::vector<double> accesses;
    for (const Access access : bindings) accesses.push_back(static_cast<int>(access));
    return std::make_shared<Pipeline>(checked(gpu_compile(
        name.data(), name.size(), wgsl.data(), wgsl.size(), accesses.data(), accesses.size())));
  }

  std::shared_ptr<BindGroup> bind(const Pipeline& pipeline,
                                  std::span<const Range> ranges) override {
    const std::vector<double> list = list_of(ranges);
    auto group =
        std::make_shared<BindGroup>(checked(gpu_bind(pipeline.id(), list.data(), list.size())));
    group->ranges.assign(ranges.begin(), ranges.end());
    return group;
  }

  void write(const Range& to, std::vector<std::byte> bytes) override {
    checked(gpu_write(to.buffer->id(), static_cast<double>(to.offset), bytes.data(), bytes.size()));
  }

  void copy(std::vector<Copy> copies) override {
    std::vector<double> list;
    for (const Copy& each : copies) {
      append(each.from, list);
      append(each.to, list);
    }
    checked(gpu_copy(list.data(), list.size()));
  }

  void run(std::shared_ptr<Commands> commands) override {
    std::vector<double> list;
    for (const Dispatch& dispatch : commands->dispatches) {
      list.push_back(dispatch.pipeline->id());
      list.push_back(dispatch.bindings->id());
      list.insert(list.end(), dispatch.groups.begin(), dispatch.groups.end());
    }
    checked(gpu_run(list.data(), list.size()));
  }

  /// It waits for the bytes, so that wait() has nothing left to wait for.
  void read(std::vector<Range> ranges, Receiver receiver) override {
    std::size_t size = 0;
    for (const Range& range : ranges) size += static_cast<std::size_t>(range.bytes);
    std::vector<std::byte> bytes(size);
    const std::vector<double> list = list_of(ranges);
    checked(size == 0 ? gpu_drain() : gpu_read(list.data(), list.size(), bytes.data()));
    receiver(bytes, nullptr);
  }

  void wait(const std::function<bool()>& /*done*/) override {}
};

}  // namespace

std::vector<Adapter> find_adapters() {
  browser::checked(gpu_find(), ErrorCode::NotFound);
  const nlohmann::json found = nlohmann::json::parse(browser::take_text());
  const DeviceKind hardware =
      found.at("discrete") ? DeviceKind::DiscreteGpu : DeviceKind::IntegratedGpu;
  return {{.name = found.at("name"),
           .backend = "Browser",
           .kind = found.at("software") ? DeviceKind::SoftwareGpu : hardware,
           .features = {found.at("f16"), found.at("subgroups")},
           .limits = {found.at("bindingBytes"), found.at("storageBuffers"), found.at("threads"),
                      found.at("workgroupBytes")}}};
}

std::shared_ptr<Gpu> open_adapter(int /*index*/) {
  checked(gpu_open());
  return std::make_shared<BrowserGpu>();
}

}  // namespace godwit::webgpu
