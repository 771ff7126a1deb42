#pragma once

#include "backend/webgpu/context.hpp"
#include "backend/webgpu/shader_text.hpp"

namespace godwit::webgpu {

/// What a kernel takes a buffer's bytes for.
struct Element {
  std::string_view type;
  std::uint64_t bytes;
};

inline constexpr Element kFloat{"f32", 4};
inline constexpr Element kQuad{"vec4f", 16};
inline constexpr Element kWord{"u32", 4};
inline constexpr Element kWordPair{"vec2u", 8};
inline constexpr Element kWordQuad{"vec4u", 16};

/// One dispatch of a kernel in shaders/, with all that the kernel's text leaves undeclared.
///
/// WebGPU promises a kernel only eight buffers, so operands share them. A kernel reaches an
/// operand `x` through the generated functions `x(row, index)` and `set_x(row, index, value)`.
/// Operands in a buffer that is written must have the same element.
class Call {
 public:
  /// `kernel` is a literal.
  Call(std::string_view kernel, int threads);

  /// A constant of the shader, which takes a pipeline for each value.
  Call& define(const std::string& name, int value);

  /// A member of the uniform `p`.
  Call& set(const std::string& name, std::int64_t value);
  Call& set_float(const std::string& name, float value);
  /// The same, of a type whose size is a multiple of 16.
  Call& set_block(const std::string& name, std::string_view type, std::span<const std::byte> value);

  Call& reads(const std::string& name, const Rows& rows, Element element);
  Call& writes(const std::string& name, const Rows& rows, Element element);
  /// An operand that has this value everywhere.
  Call& fills(const std::string& name, float value, Element element);
  /// A buffer that is only read, as a variable of any type.
  Call& binds(const std::string& name, const Range& buffer, std::string type);

  Call& grid(std::int64_t x, std::int64_t y = 1, std::int64_t z = 1);

  /// Compiles what is new, and binds everything. Calls with an empty grid are left out.
  friend std::shared_ptr<Commands> prepare(Context& context, std::span<const Call> calls);

 private:
  struct Binding {
    std::string name;
    std::string type;
    Range buffer;
    Access access;
  };

  Call& add_operand(const std::string& name, const Rows& rows, Element element, Access access);
  std::shared_ptr<Pipeline> pipeline(Context& context) const;

  std::string_view kernel_;
  Defines defines_;
  std::string members_;
  std::vector<std::byte> parameters_;
  std::vector<Binding> bindings_;
  std::string functions_;
  std::array<std::uint32_t, 3> grid_{};
};

std::shared_ptr<Commands> prepare(Context& context, std::span<const Call> calls);

}  // namespace godwit::webgpu
