#pragma once

#include <functional>
#include <string>

#include "cli/arguments.hpp"
#include "cli/loading.hpp"
#include "godwit/engine.hpp"

// Flags shared by the commands that load a model. Each of the first three functions includes the
// one before it, and returns the --model flag.

namespace godwit::cli {

Flag add_file_flags(Command command, ModelFlags& flags);
/// The flags that decide the weights, without those for the device.
Flag add_weight_flags(Command command, ModelFlags& flags);
Flag add_model_flags(Command command, ModelFlags& flags);
/// The same without --model, --state and --device, for a command that takes several of each.
void add_other_model_flags(Command command, ModelFlags& flags);

Flag add_device_flag(Command command, ModelFlags& flags);
Flag add_precision(Command command, const char* name, std::function<void(Precision)> set,
                   const char* help);
void add_template_flag(Command command, ModelFlags& flags);
/// For one of released_shapes().
Flag add_shape_flag(Command command, std::string& shape);
void add_speculation_flags(Command command, ModelFlags& flags, Speculation& speculate);
void add_reranker_flag(Command command, ModelFlags& flags);
void add_engine_flags(Command command, EngineOptions& engine);
void add_save_state(Command command, std::string& file);

}  // namespace godwit::cli
