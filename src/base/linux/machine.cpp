#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>
#include <vector>

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/integer.hpp"
#include "base/system.hpp"

namespace godwit {
namespace {
namespace fs = std::filesystem;

/// The rest of the first line that starts with `key`.
std::optional<std::string> find_line(const fs::path& file, std::string_view key) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    if (line.starts_with(key)) return line.substr(key.size());
  }
  return std::nullopt;
}

std::optional<std::uint64_t> find_number(const fs::path& file, std::string_view key = "") {
  std::uint64_t value = 0;
  if (std::istringstream(find_line(file, key).value_or("")) >> value) return value;
  return std::nullopt;
}

/// This process's control group and its ancestors, each of which may set a limit.
std::vector<fs::path> control_groups() {
  std::vector<fs::path> groups{"/sys/fs/cgroup"};
  const fs::path own = find_line("/proc/self/cgroup", "0::/").value_or("");
  for (const fs::path& part : own) groups.push_back(groups.back() / part);
  return groups;
}

void apply_limit(MemoryAmount& amount, std::uint64_t limit, std::uint64_t used) {
  amount.total = std::min(amount.total, limit);
  amount.available = std::min(amount.available, limit - std::min(limit, used));
}

}  // namespace

int usable_cpu_count() {
  std::uint64_t count = std::thread::hardware_concurrency();
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = CPU_COUNT(&allowed);
  for (const fs::path& group : control_groups()) {
    std::uint64_t quota = 0;
    std::uint64_t period = 0;
    if (std::ifstream(group / "cpu.max") >> quota >> period && period > 0) {
      count = std::min(count, ceil_div(quota, period));
    }
  }
  // In the older hierarchy, no quota is -1, which reads as a huge one.
  const auto quota = find_number("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  const auto period = find_number("/sys/fs/cgroup/cpu/cpu.cfs_period_us");
  if (quota > 0U && period > 0U) count = std::min(count, (*quota - 1) / *period + 1);
  return std::max(1, static_cast<int>(count));
}

std::string cpu_name() {
  const std::string line = find_line("/proc/cpuinfo", "model name").value_or("");
  const std::size_t start = line.find_first_not_of(" \t:");
  return start == std::string::npos ? "CPU" : line.substr(start);
}

MemoryAmount host_memory_amount() {
  MemoryAmount amount;
  amount.total = static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES)) *
                 static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  amount.available =
      find_number("/proc/meminfo", "MemAvailable:").value_or(amount.total / 1024) * 1024;
  // A group's page cache is given up on demand, so only its anonymous memory counts as used.
  for (const fs::path& group : control_groups()) {
    if (const auto limit = find_number(group / "memory.max")) {
      apply_limit(amount, *limit, find_number(group / "memory.stat", "anon ").value_or(0));
    }
  }
  const fs::path legacy = "/sys/fs/cgroup/memory";
  if (const auto limit = find_number(legacy / "memory.limit_in_bytes")) {
    apply_limit(amount, *limit, find_number(legacy / "memory.stat", "total_rss ").value_or(0));
  }
  rlimit address_space{};
  if (::getrlimit(RLIMIT_AS, &address_space) == 0 && address_space.rlim_cur != RLIM_INFINITY) {
    apply_limit(amount, address_space.rlim_cur,
                find_number("/proc/self/status", "VmSize:").value_or(0) * 1024);
  }
  return amount;
}

}  // namespace godwit
