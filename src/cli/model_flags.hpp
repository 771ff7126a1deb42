#pragma once

#include <functional>
#include <string>

#include "cli/arguments.hpp"
#include "cli/loading.hpp"
#include "godwit/engine.hpp"

// The flags that the commands which load a model share. Each of the first three includes the one
// before it, and returns --model.

namespace godwit::cli {

Flag add_file_flags(Command command, ModelFlags& flags);
/// All that decides the weights, with no word of a device.
Flag add_weight_flags(Command command, ModelFlags& flags);
Flag add_model_flags(Command command, ModelFlags& flags);

Flag add_precision(Command command, const char* name, std::function<void(Precision)> set,
                   const char* help);
void add_template_flag(Command command, ModelFlags& flags);
/// For one of released_shapes().
Flag add_shape_flag(Command command, std::string& shape);
void add_engine_flags(Command command, EngineOptions& engine);
void add_save_state(Command command, std::string& file);

}  // namespace godwit::cli
