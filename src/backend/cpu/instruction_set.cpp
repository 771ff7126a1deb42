#include <algorithm>
#include <cctype>

#include <fmt/format.h>

#include "backend/cpu/device.hpp"
#include "backend/cpu/kernels.hpp"
#include "base/error.hpp"

namespace godwit::cpu {
namespace {

std::vector<const Kernels*> usable_kernels() {
  std::vector<const Kernels*> usable{avx2_kernels(), &portable_kernels()};
  std::erase(usable, nullptr);
  return usable;
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const Kernels* kernels : usable_kernels()) names.emplace_back(kernels->name);
  return names;
}

const Kernels& select_kernels(std::string_view instruction_set) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const Kernels* kernels : usable_kernels()) {
    if (instruction_set.empty() ||
        std::ranges::equal(instruction_set, kernels->name, {}, lower, lower)) {
      return *kernels;
    }
  }
  fail(ErrorCode::NotFound,
       "there are no kernels for the instruction set \"{}\" on this processor. Choose one of: {}.",
       instruction_set, fmt::join(instruction_sets(), ", "));
}

}  // namespace godwit::cpu
