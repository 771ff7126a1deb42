#pragma once

#include "cli/arguments.hpp"

// Each adds its command to the program, and is defined beside that command's code.

namespace godwit::cli {

void add_generate(Command program);
void add_chat(Command program);
void add_batch(Command program);
void add_serve(Command program);
void add_bench(Command program);
void add_eval(Command program);
void add_logits(Command program);
void add_convert(Command program);
void add_tokenize(Command program);
void add_inspect(Command program);
void add_devices(Command program);
void add_check(Command program);
/// Also pull and rm.
void add_models(Command program);
void add_completions(Command program);

}  // namespace godwit::cli
