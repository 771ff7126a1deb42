// libFuzzer's entry points. GODWIT_FUZZ_TARGET names the target, whose seeds are first written to
// the folder GODWIT_FUZZ_SEEDS, if that is set. tools/fuzz.sh runs it.

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include <fmt/core.h>

#include "base/system.hpp"
#include "fuzz/json_mutator.hpp"
#include "fuzz/targets.hpp"
#include "support/files.hpp"

namespace {
using namespace godwit;

const fuzz::Target& chosen_target() {
  const std::string name = environment("GODWIT_FUZZ_TARGET").value_or("");
  std::string known;
  for (const fuzz::Target& target : fuzz::targets()) {
    if (target.name == name) return target;
    known += fmt::format(" {}", target.name);
  }
  fmt::print(stderr, "Set GODWIT_FUZZ_TARGET to one of:{}\n", known);
  std::exit(2);
}

const fuzz::Target* target = nullptr;
fuzz::Inputs seeds;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

[[gnu::visibility("default")]] int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  target = &chosen_target();
  seeds = target->seeds();
  if (const auto folder = environment("GODWIT_FUZZ_SEEDS")) {
    for (std::size_t i = 0; i < seeds.size(); ++i)
      test::write_file(fmt::format("{}/seed-{}", *folder, i), seeds[i]);
  }
  return 0;
}

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz::refusal_of(*target, {reinterpret_cast<const char*>(data), size});
  return 0;
}

[[gnu::visibility("default")]] std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data,
                                                                   std::size_t size,
                                                                   std::size_t most,
                                                                   unsigned seed) {
  Random random(seed);
  if (target->has_json && random.next() % 4 != 0) {
    const std::string_view before(reinterpret_cast<const char*>(data), size);
    const std::string after = fuzz::mutate_json(std::string(before), seeds, random);
    if (after != before && after.size() <= most) {
      std::ranges::copy(after, reinterpret_cast<char*>(data));
      return after.size();
    }
  }
  return LLVMFuzzerMutate(data, size, most);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
