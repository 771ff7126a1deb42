#include "api/device_check.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <limits>

#include "api/models.hpp"
#include "backend/cpu/device.hpp"
#include "base/error.hpp"
#include "base/platform.hpp"
#include "base/system.hpp"
#include "base/user_folders.hpp"
#include "runtime/runtime.hpp"

namespace godwit {
namespace {

/// A step with `decoding` sequences of one token, and a prompt of `prefill` tokens unless that is
/// 0.
struct CheckedStep {
  int decoding = 0;
  int prefill = 0;

  [[nodiscard]] int sequences() const { return decoding + (prefill > 0 ? 1 : 0); }
  [[nodiscard]] std::string name() const {
    if (prefill == 0) return fmt::format("decode {}", decoding);
    return decoding == 0 ? fmt::format("prefill {}", prefill)
                         : fmt::format("decode {} + prefill {}", decoding, prefill);
  }
};

struct CheckedWeights {
  const char* name;
  Precision precision;
  Quantisation quantisation;
  double limit;
};

// The back ends choose their kernels by the number of rows.
constexpr auto kEveryStep = std::to_array<CheckedStep>(
    {{1}, {2}, {4}, {8}, {16}, {32}, {64}, {128}, {0, 7}, {0, 64}, {0, 256}, {0, 1024}, {3, 100}});
constexpr auto kFewSteps = std::to_array<CheckedStep>({{1}, {8}, {3, 100}});
/// A software GPU would take many minutes over the larger steps.
constexpr int kMostSoftwareRows = 16;

/// Five times what fp16 may cost. The short check looks for broken kernels, not for rounding.
constexpr double kShortLimit = 0.25;

TokenId token_at(int position) {
  constexpr std::string_view kText =
      "A godwit is a large wading bird with a long bill, which feeds on the mud of the shore. ";
  return kText[position % kText.size()];
}

/// Takes the step twice, so that the second starts from the states that the first has left.
StepOutput run_twice(const LoadedModel& model, const CheckedStep& step) {
  Runtime runtime(model, {step.sequences(), std::max(step.prefill, 1)});
  StepOutput output;
  for (int round = 0; round < 2; ++round) {
    Input input;
    for (int slot = 0; slot < step.sequences(); ++slot) {
      SlotInput& sequence =
          input.sequences.emplace_back(SlotInput{slot, {}, Outputs::Last, Sampler{}});
      const int length = slot < step.decoding ? 1 : step.prefill;
      for (int i = 0; i < length; ++i)
        sequence.tokens.emplace_back(token_at(slot + round * length + i));
    }
    output = runtime.infer(input);
    if (!input.exhausted()) fail(ErrorCode::Internal, "{} took more than one step.", step.name());
  }
  return output;
}

/// Infinite if a logit is not a number, or if greedy sampling did not take the likeliest token.
double largest_difference(const StepOutput& actual, const StepOutput& expected) {
  constexpr double kWrong = std::numeric_limits<double>::infinity();
  double largest = 0;
  for (std::size_t sequence = 0; sequence < expected.entries.size(); ++sequence) {
    const std::span<const float> row = actual.scores(sequence);
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (std::isnan(row[i])) return kWrong;
      largest = std::max<double>(largest, std::abs(row[i] - expected.scores(sequence)[i]));
    }
    if (actual.entries[sequence].token != std::ranges::max_element(row) - row.begin())
      return kWrong;
  }
  return largest;
}

class Comparison {
 public:
  Comparison(const std::shared_ptr<Device>& device, const CheckedWeights& weights) {
    const Checkpoint demo = open_model("demo").checkpoint;
    // The CPU's own kernels are compared with its plainest ones.
    const bool on_cpu = device->info().kind == DeviceKind::Cpu;
    reference_ = load_model(demo, cpu::open({.instruction_set = on_cpu ? "portable" : ""}),
                            {.precision = Precision::Fp32, .quantisation = weights.quantisation});
    checked_ = load_model(demo, device,
                          {.precision = weights.precision, .quantisation = weights.quantisation});
  }

  [[nodiscard]] double error_of(const CheckedStep& step) const {
    return largest_difference(run_twice(checked_, step), run_twice(reference_, step));
  }

 private:
  LoadedModel reference_;
  LoadedModel checked_;
};

std::vector<CheckedStep> steps_for(const DeviceInfo& device, std::span<const CheckedStep> all) {
  std::vector<CheckedStep> steps(all.begin(), all.end());
  if (device.kind != DeviceKind::SoftwareGpu) return steps;
  if (steps.back().prefill > kMostSoftwareRows) steps.back().prefill = kMostSoftwareRows / 2;
  std::erase_if(steps, [](const CheckedStep& step) {
    return step.decoding + step.prefill > kMostSoftwareRows;
  });
  return steps;
}

/// A line for each card, driver and version that has passed the short check.
std::optional<std::filesystem::path> passes_file() {
  const auto folder = user_data_folder();
  return folder ? std::optional(*folder / "godwit" / "checked-devices.txt") : std::nullopt;
}

bool has_passed(const std::string& identity) {
  std::ifstream file(passes_file().value_or(""));
  for (std::string line; std::getline(file, line);) {
    if (line == identity) return true;
  }
  return false;
}

/// If it cannot be recorded, the next run checks again.
void record_pass(const std::string& identity) {
  const auto file = passes_file();
  if (!file) return;
  try {
    create_private_folder(file->parent_path());
  } catch (const Error&) {
    return;
  }
  std::ofstream(*file, std::ios::app) << identity + '\n';
}

}  // namespace

void check_device(const std::shared_ptr<Device>& device,
                  const std::function<void(const CheckResult&)>& report) {
  const std::array<CheckedWeights, 5> every_kind{{
      {"fp32", Precision::Fp32, {}, 4e-4},
      {"fp16", Precision::Fp16, {}, 5e-2},
      {"Int8", Precision::Fp16, {.int8 = kAllLayers}, kShortLimit},
      {"Int6", Precision::Fp16, {.int6 = kAllLayers}, kShortLimit},
      {"NF4", Precision::Fp16, {.nf4 = kAllLayers}, kShortLimit},
  }};
  for (const CheckedWeights& weights : every_kind) {
    std::optional<Comparison> comparison;
    for (const CheckedStep& step : steps_for(device->info(), kEveryStep)) {
      CheckResult result{.weights = weights.name, .step = step.name(), .limit = weights.limit};
      try {
        if (!comparison) comparison.emplace(device, weights);
        result.error = comparison->error_of(step);
      } catch (const Error& error) {
        result.failure = error.what();
      }
      report(result);
      if (!comparison) break;
    }
  }
}

void require_sound(const std::shared_ptr<Device>& device) try {
  const DeviceInfo& info = device->info();
  const std::string identity =
      fmt::format("godwit {}; {}; {}; {}; {}; {}", GODWIT_VERSION, info.name, info.backend,
                  info.features, operating_system(), graphics_drivers());
  if (has_passed(identity)) return;
  const Comparison comparison(device, {"fp16", Precision::Fp16, {}, kShortLimit});
  for (const CheckedStep& step : steps_for(info, kFewSteps)) {
    if (const double error = comparison.error_of(step); error > kShortLimit) {
      fail(ErrorCode::Numeric,
           "it gives wrong results: in a step of {}, its logits are {:.2g} from the CPU's. Update "
           "its driver, or report what `godwit check` prints.",
           step.name(), error);
    }
  }
  record_pass(identity);
} catch (const Error& error) {
  if (error.code() != ErrorCode::OutOfMemory) throw;
}

}  // namespace godwit
