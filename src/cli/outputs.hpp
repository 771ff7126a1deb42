#pragma once

#include <filesystem>
#include <vector>

#include "cli/arguments.hpp"
#include "formats/safetensors.hpp"

// Checks that keep a mistyped output path from overwriting another file.

namespace godwit::cli {

enum class Output { Model, State, Logits, Buffers };

/// Refuses an output that is one of the inputs, or that has no folder to go into.
void check_output(const std::filesystem::path& output,
                  const std::vector<std::filesystem::path>& inputs);

/// Refuses an existing file, unless it is empty or Godwit wrote it as an output of this kind.
void check_replaceable(const std::filesystem::path& output, Output kind);

/// The metadata by which check_replaceable() knows a file of logits or buffers.
Metadata mark_of(Output kind);

void add_force_flag(Command command, bool& force);

}  // namespace godwit::cli
