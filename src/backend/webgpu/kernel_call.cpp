#include "backend/webgpu/kernel_call.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "base/integer.hpp"

namespace godwit::webgpu {
namespace {

constexpr std::size_t kUniformAlignment = 256;

template <class T>
void append(std::vector<std::byte>& bytes, T value) {
  for (const std::byte byte : std::bit_cast<std::array<std::byte, sizeof value>>(value))
    bytes.push_back(byte);
}

}  // namespace

KernelCall::KernelCall(std::string_view kernel, int threads) : kernel_(kernel) {
  define("THREADS", threads);
}

KernelCall& KernelCall::define(const std::string& name, int value) {
  defines_[name] = value;
  return *this;
}

KernelCall& KernelCall::set(const std::string& name, std::int64_t value) {
  members_ += "  " + name + ": u32,\n";
  append(parameters_, static_cast<std::uint32_t>(value));
  return *this;
}

KernelCall& KernelCall::set_float(const std::string& name, float value) {
  members_ += "  " + name + ": f32,\n";
  append(parameters_, value);
  return *this;
}

KernelCall& KernelCall::set_block(const std::string& name, std::string_view type,
                                  std::span<const std::byte> value) {
  members_.insert(0, fmt::format("  {}: {},\n", name, type));
  parameters_.insert(parameters_.begin(), value.begin(), value.end());
  return *this;
}

KernelCall& KernelCall::add_operand(const std::string& name, const Rows& rows, Element element,
                                    Access access) {
  const std::string type = fmt::format("array<{}>", element.type);
  auto binding = std::ranges::find_if(bindings_, [&](const Binding& other) {
    return other.buffer.buffer == rows.buffer.buffer && other.type == type;
  });
  if (binding == bindings_.end()) {
    binding = bindings_.insert(
        binding, {fmt::format("buffer{}", bindings_.size()), type, rows.buffer, access});
  }
  binding->access = std::max(binding->access, access);

  set(name + "_start", static_cast<std::int64_t>(rows.offset / element.bytes));
  set(name + "_stride", static_cast<std::int64_t>(rows.stride / element.bytes));
  const std::string place =
      fmt::format("{0}[p.{1}_start + row * p.{1}_stride + i]", binding->name, name);
  functions_ +=
      fmt::format("fn {}(row: u32, i: u32) -> {} {{ return {}; }}\n", name, element.type, place);
  if (access == Access::Write) {
    functions_ += fmt::format("fn set_{}(row: u32, i: u32, stored: {}) {{ {} = stored; }}\n", name,
                              element.type, place);
  }
  return *this;
}

KernelCall& KernelCall::reads(const std::string& name, const Rows& rows, Element element) {
  return add_operand(name, rows, element, Access::Read);
}

KernelCall& KernelCall::writes(const std::string& name, const Rows& rows, Element element) {
  return add_operand(name, rows, element, Access::Write);
}

KernelCall& KernelCall::fills(const std::string& name, float value, Element element) {
  functions_ += fmt::format("fn {0}(row: u32, i: u32) -> {1} {{ return {1}(p.{0}_value); }}\n",
                            name, element.type);
  return set_float(name + "_value", value);
}

KernelCall& KernelCall::binds(const std::string& name, const Range& buffer, std::string type) {
  bindings_.push_back({name, std::move(type), buffer, Access::Read});
  return *this;
}

KernelCall& KernelCall::grid(std::int64_t x, std::int64_t y, std::int64_t z) {
  constexpr std::int64_t kMostGroups = 65535;
  if (std::max({x, y, z}) > kMostGroups) {
    fail(ErrorCode::Unsupported,
         "the kernel {} would need {} × {} × {} workgroups, and WebGPU allows {} each way. Use "
         "another device.",
         kernel_, x, y, z, kMostGroups);
  }
  grid_ = {static_cast<std::uint32_t>(x), static_cast<std::uint32_t>(y),
           static_cast<std::uint32_t>(z)};
  return *this;
}

std::shared_ptr<Pipeline> KernelCall::pipeline(Context& context) const {
  if (std::ssize(bindings_) > context.limits().storage_buffers) {
    fail(ErrorCode::OutOfMemory,
         "a step's rows are spread over {} buffers, but a kernel can reach only {}. Use a smaller "
         "batch or --token-chunk-size.",
         bindings_.size(), context.limits().storage_buffers);
  }
  std::string declarations = fmt::format(
      "struct Parameters {{\n{}}}\n@group(0) @binding(0) var<uniform> p: Parameters;\n", members_);
  std::vector<Access> accesses{Access::Uniform};
  for (const Binding& binding : bindings_) {
    declarations += fmt::format(
        "@group(0) @binding({}) var<storage, {}> {}: {};\n", accesses.size(),
        binding.access == Access::Read ? "read" : "read_write", binding.name, binding.type);
    accesses.push_back(binding.access);
  }
  for (const auto& [name, value] : defines_)
    declarations += fmt::format("const {} = {}u;\n", name, value);
  declarations += functions_;

  return context.pipeline(std::string(kernel_) + declarations, [&] {
    Defines defines = defines_;
    defines["SUBGROUPS"] = static_cast<int>(context.features().subgroups);
    defines["UNROLL"] = static_cast<int>(!context.is_software());
    const Features used{defines["F16"] != 0, context.features().subgroups};
    return context.gpu().compile(kernel_,
                                 context.gpu().prelude(used) + declarations +
                                     expand_shader("main", defines) +
                                     expand_shader(kernel_, defines),
                                 accesses);
  });
}

std::shared_ptr<Commands> prepare(Context& context, std::span<const KernelCall> calls) {
  auto commands = std::make_shared<Commands>();
  std::vector<std::byte> parameters;
  for (const KernelCall& call : calls) {
    parameters.insert(parameters.end(), call.parameters_.begin(), call.parameters_.end());
    parameters.resize(round_up(parameters.size(), kUniformAlignment));
  }
  if (parameters.empty()) return commands;
  const Range uniforms = context.gpu().allocate(parameters.size());
  context.gpu().write(uniforms, std::move(parameters));

  std::uint64_t offset = 0;
  for (const KernelCall& call : calls) {
    const std::uint64_t bytes = round_up(call.parameters_.size(), kUniformAlignment);
    std::vector<Range> ranges{uniforms.part(offset, bytes)};
    offset += bytes;
    if (std::ranges::min(call.grid_) == 0) continue;
    for (const KernelCall::Binding& binding : call.bindings_) ranges.push_back(binding.buffer);
    const std::shared_ptr<Pipeline> pipeline = call.pipeline(context);
    commands->dispatches.push_back(
        {call.kernel_, pipeline, context.gpu().bind(*pipeline, ranges), call.grid_});
  }
  return commands;
}

}  // namespace godwit::webgpu
