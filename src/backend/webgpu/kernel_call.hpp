#pragma once

#include "backend/webgpu/context.hpp"
#include "backend/webgpu/shader_text.hpp"

namespace godwit::webgpu {

/// The WGSL element type through which a kernel views a buffer.
struct Element {
  std::string_view type;
  std::uint64_t bytes;
};

inline constexpr Element kFloat{"f32", 4};
inline constexpr Element kQuad{"vec4f", 16};
inline constexpr Element kWord{"u32", 4};
inline constexpr Element kWordPair{"vec2u", 8};
inline constexpr Element kWordQuad{"vec4u", 16};

/// One dispatch of a kernel in shaders/. It generates the declarations that the kernel's text
/// omits.
///
/// WebGPU guarantees a kernel only eight storage buffers, so operands share them. A kernel accesses
/// an operand `x` through the generated functions `x(row, index)` and `set_x(row, index, value)`.
/// Operands in a buffer that is written must have the same element type.
class KernelCall {
 public:
  /// `kernel` must be a string literal.
  KernelCall(std::string_view kernel, int threads);

  /// A compile-time constant. Each value needs its own pipeline.
  KernelCall& define(const std::string& name, int value);

  /// A member of the uniform `p`.
  KernelCall& set(const std::string& name, std::int64_t value);
  KernelCall& set_float(const std::string& name, float value);
  /// A member of `p` whose size is a multiple of 16 bytes.
  KernelCall& set_block(const std::string& name, std::string_view type,
                        std::span<const std::byte> value);

  KernelCall& reads(const std::string& name, const Rows& rows, Element element);
  KernelCall& writes(const std::string& name, const Rows& rows, Element element);
  /// An operand that has this value everywhere.
  KernelCall& fills(const std::string& name, float value, Element element);
  /// A buffer that is only read, as a variable of any type.
  KernelCall& binds(const std::string& name, const Range& buffer, std::string type);

  KernelCall& grid(std::int64_t x, std::int64_t y = 1, std::int64_t z = 1);

  /// Compiles missing pipelines and creates the bind groups. Calls with an empty grid are dropped.
  friend std::shared_ptr<Commands> prepare(Context& context, std::span<const KernelCall> calls);

 private:
  struct Binding {
    std::string name;
    std::string type;
    Range buffer;
    Access access;
  };

  KernelCall& add_operand(const std::string& name, const Rows& rows, Element element,
                          Access access);
  std::shared_ptr<Pipeline> pipeline(Context& context) const;

  std::string_view kernel_;
  Defines defines_;
  std::string members_;
  std::vector<std::byte> parameters_;
  std::vector<Binding> bindings_;
  std::string functions_;
  std::array<std::uint32_t, 3> grid_{};
};

std::shared_ptr<Commands> prepare(Context& context, std::span<const KernelCall> calls);

}  // namespace godwit::webgpu
