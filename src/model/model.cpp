#include "model/model.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/thread_pool.hpp"
#include "graph/compose.hpp"

namespace godwit {
namespace {

void check_fit(const Checkpoint& checkpoint, const Program& program, const Device& device,
               const LoadOptions& options) {
  const MemoryNeed need = memory_need(program, options.capacity);
  const std::uint64_t available = device.available_memory();
  if (need.total() <= available) return;

  std::string remedy = "Use a smaller model, or free some memory.";
  if (device.info().kind != DeviceKind::Cpu) remedy = "Use a smaller model, or --device cpu.";
  if (need.weights + need.slots / options.capacity.slots < available) {
    remedy = "Use a smaller batch or --token-chunk-size.";
  }
  if (options.precision == Precision::Fp32) {
    const Program halved = define_model(checkpoint, Precision::Fp16).program;
    const std::uint64_t total = memory_need(halved, options.capacity).total();
    if (total <= available)
      remedy = fmt::format("With --precision fp16 it needs {}.", format_bytes(total));
  }
  fail(ErrorCode::OutOfMemory,
       "{} does not fit on {}: it needs {} ({} of weights, {} of state, {} of buffers), and {} is "
       "free. {}",
       checkpoint.name(), device.info().id, format_bytes(need.total()), format_bytes(need.weights),
       format_bytes(need.slots), format_bytes(need.buffers), format_bytes(available), remedy);
}

/// Converts tensors to their weights' encodings, a block of rows at a time.
class Uploader {
 public:
  Uploader(const Checkpoint& checkpoint, const LoadOptions& options, std::uint64_t total)
      : checkpoint_(checkpoint),
        progress_(options.progress),
        total_(total),
        pool_(options.threads),
        scratch_(pool_.size()) {}

  void upload(const WeightSource& source, const WeightSpec& spec, Weight& weight) {
    constexpr std::int64_t kBlockBytes = 16 << 20;
    constexpr int kTaskRows = 32;
    TensorView view = checkpoint_.at(source.tensor).open();
    if (view.dtype == DType::I32) {
      fail(ErrorCode::BadFormat, "{}: {} holds integers. Use a checkpoint of bf16, fp16 or fp32.",
           checkpoint_.name(), spec.name);
    }
    if (source.transposed) view = view.transposed();

    const std::int64_t stride = row_bytes(spec.encoding, spec.columns);
    const auto block_rows = static_cast<int>(round_up(kBlockBytes / stride + 1, Weight::kRowBlock));
    for (int first = 0; first < spec.rows; first += block_rows) {
      const int rows = std::min(block_rows, spec.rows - first);
      const auto bytes = static_cast<std::size_t>(rows * stride);
      if (staging_.size() < bytes) staging_.resize(bytes);
      pool_.run(ceil_div(rows, kTaskRows), [&](std::int64_t task, int thread) {
        const std::int64_t row = task * kTaskRows;
        std::vector<float>& values = scratch_[thread];
        values.resize(std::min<std::int64_t>(kTaskRows, rows - row) * spec.columns);
        view.read((first + row) * spec.columns, values);
        encode(values, spec, staging_.data() + row * stride);
      });
      weight.write(first, std::span(staging_).first(bytes));
      done_ += bytes;
      if (progress_) progress_(done_, total_);
    }
  }

 private:
  void encode(std::span<const float> values, const WeightSpec& spec, std::byte* out) const {
    const float limit = spec.encoding == Encoding::F16 ? kHalfOverflow : INFINITY;
    const auto fits = [limit](float value) { return std::abs(value) < limit; };
    int all_fit = 1;
    for (const float value : values) all_fit &= static_cast<int>(fits(value));
    if (all_fit == 0) refuse(spec, *std::ranges::find_if_not(values, fits));

    if (spec.encoding == Encoding::F16) {
      std::ranges::transform(values, reinterpret_cast<Half*>(out),
                             [](float value) { return to_half(value); });
    } else {
      std::ranges::copy(values, reinterpret_cast<float*>(out));
    }
  }

  [[noreturn]] void refuse(const WeightSpec& spec, float value) const {
    if (std::isfinite(value)) {
      fail(ErrorCode::Numeric, "{}: {} holds {}, which fp16 cannot. Use --precision fp32.",
           checkpoint_.name(), spec.name, value);
    }
    fail(ErrorCode::BadFormat, "{} is damaged: {} holds {}. Download or export it again.",
         checkpoint_.name(), spec.name, value);
  }

  const Checkpoint& checkpoint_;
  const Progress& progress_;
  std::uint64_t total_;
  std::uint64_t done_ = 0;
  ThreadPool pool_;
  std::vector<std::vector<float>> scratch_;
  std::vector<std::byte> staging_;
};

}  // namespace

MemoryNeed memory_need(const Program& program, const Capacity& capacity) {
  MemoryNeed need;
  need.weights = program.weight_bytes();
  need.slots = program.state_size() * sizeof(float) * capacity.slots;
  // The composed form has the most buffers; a logits row for each slot is what generating takes.
  for (const BufferSpec& buffer :
       compose(program, [](const Operation&) { return false; }).buffers) {
    const int rows =
        buffer.rows == RowSet::Tokens ? capacity.token_rows() : padded_rows(capacity.slots);
    need.buffers += sizeof(float) * buffer.width * rows;
  }
  return need;
}

Model load_model(const Checkpoint& checkpoint, std::shared_ptr<Device> device,
                 const LoadOptions& options) {
  Model model{define_model(checkpoint, options.precision), std::move(device)};
  const Program& program = model.definition.program;
  check_fit(checkpoint, program, *model.device, options);

  Uploader uploader(checkpoint, options, program.weight_bytes());
  for (std::size_t i = 0; i < program.weights.size(); ++i) {
    std::shared_ptr<Weight> weight = model.device->allocate(program.weights[i]);
    uploader.upload(model.definition.sources[i], program.weights[i], *weight);
    model.weights.push_back(std::move(weight));
  }
  return model;
}

}  // namespace godwit
