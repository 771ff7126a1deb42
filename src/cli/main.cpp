#include <array>
#include <cstdio>
#include <exception>

#include "base/desktop.hpp"
#include "base/shortage.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"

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
  add_check(program);
  add_models(program);
  add_completions(program);
}

int run_program(int argc, char** argv) try {
  // A double click starts the server.
  constexpr std::array kDesktop{"godwit", "serve", "--open"};
  if (argc == 1 && has_own_console()) return run(kDesktop.size(), kDesktop.data(), add_commands);
  return run(argc, argv, add_commands);
} catch (const std::exception& error) {
  if (const char* what = shortage_of(error)) {
    std::fprintf(stderr,
                 "godwit: out of %s. Use a smaller model or input, or close other programs.\n",
                 what);
  } else {
    std::fprintf(stderr, "godwit: %s\n", error.what());
  }
  return 1;
}

}  // namespace
}  // namespace godwit::cli

int main(int argc, char** argv) {
  godwit::prepare_console();
  const int status = godwit::cli::run_program(argc, argv);
  if (status != 0 && argc == 1 && godwit::has_own_console()) {
    godwit::cli::remark("Press Enter to close this window.");
    std::getchar();
  }
  return status;
}
