#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

namespace godwit::webgpu {

struct ShaderFile {
  std::string_view name;
  std::string_view text;
};

/// The files of shaders/, by their stems.
std::span<const ShaderFile> shader_files();

using Defines = std::map<std::string, int, std::less<>>;

/// A shader file as plain WGSL. These lines are directives, in which N is a number or a define,
/// and one that is not given is 0:
///
///     #include NAME            that file, unless it has been included already
///     #if N, #else, #end
///     #declare i N ... #end    the lines N times, with $i counting from 0
///     #repeat i N ... #end     the same, each time in a scope of its own
///     #unroll i N ... #end     as #repeat if UNROLL is defined, and otherwise a loop
///
/// WGSL compilers bound every loop with a counter, after which drivers no longer unroll it.
std::string expand_shader(std::string_view name, const Defines& defines);

}  // namespace godwit::webgpu
