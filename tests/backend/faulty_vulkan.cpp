// A Vulkan loader that hands every call to the real one, until a fault is asked for:
//
//   FAULT_FOLDER    a file "submit" or "poll" in it makes that kind of call find the device lost
//   FAULT_BYTES     larger allocations find no memory

#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include <dlfcn.h>
#include <unistd.h>

namespace {

using Lookup = void* (*)(void* owner, const char* name);

constexpr int kOutOfDeviceMemory = -2;
constexpr int kDeviceLost = -4;

struct AllocateInfo {
  int type;
  const void* next;
  std::uint64_t bytes;
};

Lookup real_device_lookup;
int (*real_submit)(void*, std::uint32_t, const void*, void*);
int (*real_poll)(void*, void*, std::uint64_t*);
int (*real_allocate)(void*, const AllocateInfo*, const void*, void**);

bool is_asked(const char* fault) {
  const char* folder = std::getenv("FAULT_FOLDER");
  return folder != nullptr && ::access((std::string(folder) + '/' + fault).c_str(), F_OK) == 0;
}

int submit(void* queue, std::uint32_t count, const void* work, void* fence) {
  return is_asked("submit") ? kDeviceLost : real_submit(queue, count, work, fence);
}

int poll(void* device, void* semaphore, std::uint64_t* value) {
  return is_asked("poll") ? kDeviceLost : real_poll(device, semaphore, value);
}

int allocate(void* device, const AllocateInfo* info, const void* allocator, void** memory) {
  const char* limit = std::getenv("FAULT_BYTES");
  if (limit != nullptr && info->bytes > std::stoull(limit)) return kOutOfDeviceMemory;
  return real_allocate(device, info, allocator, memory);
}

template <class Function>
void* replace(void* found, Function*& real, Function* stand_in) {
  if (found == nullptr) return nullptr;
  real = reinterpret_cast<Function*>(found);
  return reinterpret_cast<void*>(stand_in);
}

void* device_lookup(void* device, const char* name) {
  void* found = real_device_lookup(device, name);
  const std::string_view wanted = name;
  if (wanted == "vkQueueSubmit") return replace(found, real_submit, submit);
  if (wanted.starts_with("vkGetSemaphoreCounterValue")) return replace(found, real_poll, poll);
  return wanted == "vkAllocateMemory" ? replace(found, real_allocate, allocate) : found;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): Vulkan's name.
extern "C" [[gnu::visibility("default")]] void* vkGetInstanceProcAddr(void* instance,
                                                                      const char* name) {
  static const auto real = reinterpret_cast<Lookup>(
      ::dlsym(::dlopen(GODWIT_VULKAN_LOADER, RTLD_NOW | RTLD_DEEPBIND), "vkGetInstanceProcAddr"));
  void* found = real(instance, name);
  const bool wrapped = std::string_view(name) == "vkGetDeviceProcAddr";
  return wrapped ? replace(found, real_device_lookup, device_lookup) : found;
}
