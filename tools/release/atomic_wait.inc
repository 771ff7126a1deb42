// toolchain.sh adds this to the systems that libc++'s atomic.cpp knows.
#elif defined(_WIN32)

extern "C" int WaitOnAddress(const volatile void*, const void*, size_t, unsigned long);
extern "C" void WakeByAddressAll(const volatile void*);

static void __libcpp_platform_wait_on_address(const volatile void* value, __cxx_contention_t old) {
  WaitOnAddress(value, &old, sizeof old, ~0UL);
}

static void __libcpp_platform_wake_by_address(const volatile void* value, bool) {
  WakeByAddressAll(value);
}

