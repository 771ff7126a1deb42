#include <fmt/core.h>

#include "api/device_check.hpp"
#include "api/devices.hpp"
#include "base/error.hpp"
#include "base/platform.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/loading.hpp"

namespace godwit::cli {
namespace {

struct CheckFlags {
  std::string device;  ///< Empty for every one.
};

std::string check_line(const CheckResult& result) {
  const std::string outcome =
      result.failure.empty() ? fmt::format("error {:.1e}, limit {:.1e}", result.error, result.limit)
                             : result.failure;
  return fmt::format("  {:<6}  {:<4}  {:<22}  {}\n", result.passed() ? "ok" : "FAILED",
                     result.weights, result.step, outcome);
}

bool passes_check(const DeviceInfo& listed) try {
  print(
      fmt::format("\n{}, {}, {}\n", describe(listed), listed.backend, format_bytes(listed.memory)));
  bool passed = true;
  check_device(open_device({listed.id}), [&](const CheckResult& result) {
    passed &= result.passed();
    print(check_line(result));
  });
  return passed;
} catch (const Error& error) {
  print(fmt::format("  FAILED  {}\n", error.what()));
  return false;
}

void check_devices(const CheckFlags& flags) {
  const DeviceList list = list_devices();
  const std::vector<DeviceInfo> devices =
      select_devices(list, flags.device.empty() ? "auto" : flags.device);
  print(fmt::format("godwit {} on {}\nGraphics drivers: {}\n", GODWIT_VERSION, operating_system(),
                    graphics_drivers()));
  for (const MissingBackend& missing : list.missing)
    print(fmt::format("No {}: {}.\n", missing.name, missing.reason));

  std::string failed;
  for (const DeviceInfo& device : devices) {
    if (!passes_check(device)) failed += (failed.empty() ? "" : ", ") + device.id;
  }
  if (!failed.empty()) {
    fail(ErrorCode::Numeric,
         "the check failed on {}. Update the driver, or report a bug with this output.", failed);
  }
  print("\nEvery check passed.\n");
}

}  // namespace

void add_check(Command program) {
  Command command =
      program.subcommand("check", "Test each device's kernels against the CPU, for a bug report");
  CheckFlags& flags = command.runs(check_devices);
  const auto read = [&flags](const std::string& text) {
    if (!is_device_selector(text)) refuse("cpu, cuda[:N] or webgpu[:N]", text);
    flags.device = text;
  };
  command.option("--device", "NAME", read, "By default, every one but software GPUs");
}

}  // namespace godwit::cli
