#include <cstdio>
#include <exception>
#include <new>

#include "cli/commands.hpp"

int main(int argc, char** argv) {
  try {
    return godwit::cli::run(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("godwit: out of memory. Use a smaller model or input, or close other programs.\n",
               stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "godwit: %s\n", error.what());
  }
  return 1;
}
