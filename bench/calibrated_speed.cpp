// Times random weights in the mix of encodings that `godwit convert --calibrate` would store, on
// each CUDA path that is named. Calibration's allocator chooses the mix, for NF4's file size. In
// place of measured sensitivities it is given seeded ones, which vary by a factor of 64.
//
//   bench_calibrated_speed DEVICE SHAPE [CUDA_ARCHITECTURE...]

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/core.h>

#include "api/devices.hpp"
#include "api/loading.hpp"
#include "base/error.hpp"
#include "base/random.hpp"
#include "base/thread_pool.hpp"
#include "calibration/allocation.hpp"
#include "engine/sizing.hpp"
#include "engine/speed.hpp"
#include "graph/quantise.hpp"
#include "model/equalisation.hpp"
#include "model/random_checkpoint.hpp"

namespace godwit {
namespace {

std::map<std::string, Encoding> choose_encodings(const Checkpoint& checkpoint) {
  const Program nf4 = define_model(checkpoint, {.quantisation = {.nf4 = kAllLayers}}).program;
  std::vector<std::string> names;
  std::vector<std::vector<EncodingChoice>> matrices;
  std::int64_t budget = 0;
  Random random(1);
  for (const WeightSpec& spec : nf4.weights) {
    if (spec.use == WeightUse::Vector) continue;
    const int inputs = has_output_rows(spec.name) ? 1 : 0;
    names.push_back(spec.name);
    matrices.push_back(encoding_choices(checkpoint.dimension(spec.name, 1 - inputs),
                                        checkpoint.dimension(spec.name, inputs), 4.5));
    budget += spec.bytes();
    const double sensitivity = std::pow(64, random.uniform());
    for (EncodingChoice& choice : matrices.back()) {
      const double bits = 8 * static_cast<double>(choice.bytes) / spec.rows / spec.columns;
      choice.divergence = sensitivity * std::pow(4, -bits);
    }
  }
  std::map<std::string, Encoding> encodings;
  for (const Encoding encoding : allocate_bits(matrices, budget))
    encodings.emplace(names[encodings.size()], encoding);
  return encodings;
}

Checkpoint::Quantised quantise(const TensorView& tensor, bool transposed, Encoding encoding,
                               ThreadPool& pool) {
  const TensorView matrix = transposed ? tensor.transposed() : tensor;
  const std::int64_t columns = matrix.shape[1];
  const std::int64_t stride = row_bytes(encoding, columns);
  const auto rows = std::make_shared<std::vector<std::byte>>(matrix.shape[0] * stride);
  pool.run(matrix.shape[0], [&](std::int64_t row, int /*thread*/) {
    std::vector<float> values(columns);
    matrix.read(row * columns, values);
    quantise_row(encoding, values, &(*rows)[row * stride]);
  });
  return {encoding, transposed, [rows, stride](std::int64_t first_row, std::span<std::byte> out) {
            std::copy_n(rows->begin() + first_row * stride, out.size(), out.begin());
          }};
}

Checkpoint as_calibrated(const ModelShape& shape, int threads) {
  const Checkpoint checkpoint = random_checkpoint(shape, threads);
  Checkpoint::Tensors tensors = checkpoint.tensors();
  ThreadPool pool(threads);
  std::map<Encoding, std::int64_t> bytes;
  for (const auto& [name, encoding] : choose_encodings(checkpoint)) {
    Checkpoint::Tensor& tensor = tensors.at(name);
    const bool transposed = !has_output_rows(name);
    bytes[encoding] +=
        tensor.shape[transposed ? 1 : 0] * row_bytes(encoding, tensor.shape[transposed ? 0 : 1]);
    if (is_quantised(encoding))
      tensor.quantised = quantise(tensor.open(), transposed, encoding, pool);
  }
  for (const auto& [encoding, count] : bytes)
    fmt::print("{}: {}\n", name_of(encoding), format_bytes(count));

  // Calibration equalises every set of channels. The kernels' time does not depend on the factors.
  Checkpoint::Factors factors;
  for (int layer = 0; layer <= shape.info.layers; ++layer) {
    for (const ChannelSet& set : channel_sets(checkpoint, layer, layer == shape.info.layers)) {
      const std::string& reader = set.readers.front();
      factors[set.name].assign(checkpoint.dimension(reader, has_output_rows(reader) ? 1 : 0), 1);
    }
  }
  return checkpoint.adapted(std::move(tensors)).equalised(std::move(factors));
}

void measure(const Checkpoint& checkpoint, std::shared_ptr<Device> device,
             const ModelOptions& options) {
  const std::vector<Cell> cells{{1, 1}, {8, 1}, {32, 1}, {128, 1}, {512, 1}, {1, 1024}};
  const LoadedModel model = load_onto(std::move(device), checkpoint, options, 512);
  const EngineOptions uncached{.max_batch = 1, .device_cache_bytes = 0, .host_cache_bytes = 0};
  const StepBudget budget = size_engine(model, uncached, {}).budget;
  for (const Cell& cell : cells) {
    fmt::print("{:<12}{:>12.1f}\n", cell.name(),
               measure_speed(model, cell, budget, 0.4).tokens_per_second());
  }
}

void run(const std::vector<std::string>& arguments) {
  const auto shapes = released_shapes();
  const auto shape = arguments.size() < 2
                         ? shapes.end()
                         : std::ranges::find(shapes, arguments[1], &ModelShape::name);
  if (shape == shapes.end() || shape->info.version != 7 || shape->info.embedder) {
    fail(ErrorCode::InvalidArgument,
         "usage: bench_calibrated_speed DEVICE RWKV7_SHAPE [CUDA_ARCHITECTURE...]");
  }
  const ModelOptions options{.device = arguments[0]};
  const std::shared_ptr<Device> device = choose_device(options);
  const Checkpoint checkpoint = as_calibrated(*shape, thread_count(options));
  if (arguments.size() == 2) measure(checkpoint, device, options);
  for (const std::string& architecture : std::span(arguments).subspan(2)) {
    fmt::print("With the kernels of sm_{}\n", architecture);
    measure(checkpoint, open_as_architecture(device->info(), std::stoi(architecture)), options);
  }
}

}  // namespace
}  // namespace godwit

int main(int argc, char** argv) try {
  godwit::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
