#include <algorithm>
#include <cctype>

#include <fmt/format.h>

#include "backend/cpu/device.hpp"
#include "backend/cpu/kernels.hpp"
#include "base/error.hpp"
#include "base/processor.hpp"

namespace godwit::cpu {
namespace {

using Sets = std::vector<const Kernels*>;

Sets runnable(std::initializer_list<std::pair<bool, const Kernels*>> candidates) {
  Sets sets;
  for (const auto& [present, kernels] : candidates) {
    if (present && kernels != nullptr) sets.push_back(kernels);
  }
  return sets;
}

Sets exact_sets() {
  const ProcessorFeatures& has = processor_features();
  return runnable({{has.avx512_vnni, avx512_vnni_kernels()},
                   {has.avx512, avx512_kernels()},
                   {has.avx_vnni, avx_vnni_kernels()},
                   {has.avx2, avx2_kernels()},
                   {has.neon_dot_products, neon_kernels()},
                   {true, &portable_kernels()}});
}

Sets bf16_sets() {
  const ProcessorFeatures& has = processor_features();
  return runnable({{has.amx, amx_kernels()}, {has.avx512_bf16, avx512_bf16_kernels()}});
}

std::vector<std::string> names_of(const Sets& sets) {
  std::vector<std::string> names;
  for (const Kernels* kernels : sets) names.emplace_back(kernels->name);
  return names;
}

}  // namespace

std::vector<std::string> instruction_sets() { return names_of(exact_sets()); }

const Kernels& select_kernels(std::string_view instruction_set) {
  Sets sets = exact_sets();
  if (instruction_set.empty()) return *sets.front();
  std::ranges::copy(bf16_sets(), std::back_inserter(sets));
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const Kernels* kernels : sets) {
    if (!std::ranges::equal(instruction_set, kernels->name, {}, lower, lower)) continue;
    if (kernels == amx_kernels() && !request_amx()) {
      fail(ErrorCode::NotFound,
           "the system does not let this program use AMX, which takes Linux 5.16 or later. Choose "
           "one of: {}.",
           fmt::join(instruction_sets(), ", "));
    }
    return *kernels;
  }
  fail(ErrorCode::NotFound,
       "there are no kernels for the instruction set \"{}\" on this processor. Choose one of: {}.",
       instruction_set, fmt::join(names_of(sets), ", "));
}

}  // namespace godwit::cpu
