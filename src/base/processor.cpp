#include "base/processor.hpp"

#if defined(__x86_64__) && defined(__GNUC__)
#include <cpuid.h>
#endif
#ifdef __linux__
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace godwit {
namespace {

ProcessorFeatures detect_features() {
  ProcessorFeatures has;
#if defined(__x86_64__) && defined(__GNUC__)
  struct Registers {
    unsigned a = 0, b = 0, c = 0, d = 0;
  };
  const auto ask = [](unsigned leaf, unsigned part) {
    Registers r;
    __get_cpuid_count(leaf, part, &r.a, &r.b, &r.c, &r.d);
    return r;
  };
  // __builtin_cpu_supports checks that the system saves the registers, but older compilers lack
  // these names.
  constexpr unsigned kAvxVnni = 1U << 4;
  constexpr unsigned kBf16 = 1U << 5;
  constexpr unsigned kTilesOfBf16 = 1U << 22 | 1U << 24;
  has.avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
             (ask(1, 0).c & bit_F16C) != 0;
  has.avx512 = has.avx2 && __builtin_cpu_supports("avx512f") &&
               __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512vl");
  has.avx_vnni = has.avx2 && (ask(7, 1).a & kAvxVnni) != 0;
  has.avx512_vnni = has.avx512 && __builtin_cpu_supports("avx512vnni");
  has.avx512_bf16 = has.avx512_vnni && (ask(7, 1).a & kBf16) != 0;
  has.amx = has.avx512_bf16 && (ask(7, 0).d & kTilesOfBf16) == kTilesOfBf16;
#elif defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
  has.neon_dot_products = true;
#elif defined(__aarch64__) && defined(__linux__)
  has.neon_dot_products = (::getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  return has;
}

}  // namespace

const ProcessorFeatures& processor_features() {
  static const ProcessorFeatures features = detect_features();
  return features;
}

bool request_amx() {
#if defined(__x86_64__) && defined(__linux__)
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int kTileData = 18;
  return processor_features().amx && ::syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

}  // namespace godwit
