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
  const auto has_all = [](unsigned word, unsigned bits) { return (word & bits) == bits; };
  // Which registers the system saves. __builtin_cpu_supports() would need a part of the compiler's
  // run-time library that the toolchain for Windows lacks.
  unsigned saved = 0;
  if (has_all(ask(1, 0).c, bit_OSXSAVE)) asm volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  constexpr unsigned kYmmRegisters = 0x06;
  constexpr unsigned kZmmRegisters = 0xE0;
  // Older compilers lack names for these.
  constexpr unsigned kAvxVnni = 1U << 4;
  constexpr unsigned kBf16 = 1U << 5;
  constexpr unsigned kTilesOfBf16 = 1U << 22 | 1U << 24;
  has.avx2 = has_all(saved, kYmmRegisters) && has_all(ask(7, 0).b, bit_AVX2) &&
             has_all(ask(1, 0).c, bit_AVX | bit_FMA | bit_F16C);
  has.avx512 = has.avx2 && has_all(saved, kZmmRegisters) &&
               has_all(ask(7, 0).b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
  has.avx_vnni = has.avx2 && has_all(ask(7, 1).a, kAvxVnni);
  has.avx512_vnni = has.avx512 && has_all(ask(7, 0).c, bit_AVX512VNNI);
  has.avx512_bf16 = has.avx512_vnni && has_all(ask(7, 1).a, kBf16);
  has.amx = has.avx512_bf16 && has_all(ask(7, 0).d, kTilesOfBf16);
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
