#include "backend/cuda/paged_memory.hpp"

#include <algorithm>

#include "backend/cuda/driver.hpp"
#include "base/integer.hpp"

namespace godwit::cuda {
namespace {

// Mapping a page takes tens of microseconds whatever its size, so large ranges get large pages.
constexpr std::size_t kFewestPages = 16;
constexpr std::size_t kLargestPage = 32 << 20;

void check_driver(CUresult result, const char* action) {
  check(static_cast<cudaError_t>(result), action);  // The runtime numbers its errors alike.
}

CUmemAllocationProp properties_on(const Context& context) {
  return {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
          .location = {CU_MEM_LOCATION_TYPE_DEVICE, context.ordinal()}};
}

CUdeviceptr address_of(const std::byte* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace

PagedMemory::PagedMemory(const Context& context, std::size_t bytes, bool on_demand)
    : context_(context) {
  if (!on_demand || bytes == 0) {
    whole_ = context.allocate_zeroed(bytes);
    start_ = whole_.get();
    held_bytes_ = bytes;
    return;
  }
  context.activate();
  const Driver& driver = Driver::get();
  const CUmemAllocationProp properties = properties_on(context);
  std::size_t least = 0;
  check_driver(driver.granularity(&least, &properties, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED),
               "describe a GPU");
  page_bytes_ = round_up(std::min(ceil_div(bytes, kFewestPages), kLargestPage), least);
  holders_.resize(ceil_div(bytes, page_bytes_));
  CUdeviceptr address = 0;
  check_driver(driver.reserve(&address, holders_.size() * page_bytes_, 0, 0, 0),
               "reserve addresses");
  start_ = reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

PagedMemory::~PagedMemory() {
  if (holders_.empty()) return;
  cudaSetDevice(context_.ordinal());
  for (int& holders : holders_) holders = std::min(holders, 1);
  drop_pages(0, holders_.size());
  Driver::get().unreserve(address_of(start_), holders_.size() * page_bytes_);
}

void PagedMemory::map(std::size_t page) {
  constexpr const char* kAction = "make room for a state or a step";
  const Driver& driver = Driver::get();
  const CUmemAllocationProp properties = properties_on(context_);
  std::byte* start = start_ + page * page_bytes_;
  CUmemGenericAllocationHandle memory = 0;
  check_driver(driver.create(&memory, page_bytes_, &properties, 0), kAction);
  const CUresult mapped = driver.map(address_of(start), page_bytes_, 0, memory, 0);
  driver.release(memory);  // The mapping keeps it alive.
  check_driver(mapped, kAction);
  try {
    const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    check_driver(driver.set_access(address_of(start), page_bytes_, &access, 1), kAction);
    check(cudaMemsetAsync(start, 0, page_bytes_, context_.setup_stream()), "clear memory");
    check(cudaStreamSynchronize(context_.setup_stream()), "clear memory");
  } catch (...) {
    driver.unmap(address_of(start), page_bytes_);
    throw;
  }
  held_bytes_ += page_bytes_;
}

void PagedMemory::hold(std::size_t offset, std::size_t bytes) {
  if (holders_.empty() || bytes == 0) return;
  const std::size_t first = offset / page_bytes_;
  std::size_t page = first;
  try {
    for (; page < ceil_div(offset + bytes, page_bytes_); ++holders_[page++]) {
      if (holders_[page] == 0) map(page);
    }
  } catch (...) {
    drop_pages(first, page);
    throw;
  }
}

void PagedMemory::drop(std::size_t offset, std::size_t bytes) {
  if (!holders_.empty() && bytes > 0)
    drop_pages(offset / page_bytes_, ceil_div(offset + bytes, page_bytes_));
}

void PagedMemory::drop_pages(std::size_t first, std::size_t end) {
  for (std::size_t page = first; page < end; ++page) {
    if (holders_[page] == 0) continue;
    if (--holders_[page] > 0) continue;
    Driver::get().unmap(address_of(start_ + page * page_bytes_), page_bytes_);
    held_bytes_ -= page_bytes_;
  }
}

}  // namespace godwit::cuda
