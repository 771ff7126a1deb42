#include <cstdio>
#include <exception>

#include "base/quiet_drivers.hpp"
#include "base/shortage.hpp"
#include "cli/commands.hpp"

namespace godwit::cli {
namespace {

/// In the order of the help.
void add_commands(Command program) {
  add_generate(program);
  add_chat(program);
  add_batch(program);
  add_serve(program);
  add_bench(program);
  add_eval(program);
  add_logits(program);
  add_convert(program);
  add_tokenize(program);
  add_inspect(program);
  add_devices(program);
  add_models(program);
  add_completions(program);
}

}  // namespace
}  // namespace godwit::cli

int main(int argc, char** argv) {
  try {
    godwit::quiet_drivers();
    return godwit::cli::run(argc, argv, godwit::cli::add_commands);
  } catch (const std::exception& error) {
    if (const char* what = godwit::shortage_of(error)) {
      std::fprintf(stderr,
                   "godwit: out of %s. Use a smaller model or input, or close other programs.\n",
                   what);
    } else {
      std::fprintf(stderr, "godwit: %s\n", error.what());
    }
  }
  return 1;
}
