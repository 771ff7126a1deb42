#include "support/models.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/core.h>

#include "base/file_source.hpp"
#include "base/random.hpp"
#include "reference/model.hpp"

namespace godwit::test {
namespace {

template <class To, class From>
std::vector<To> converted(const std::vector<From>& values) {
  return {values.begin(), values.end()};
}

void append_scores(const StepOutput& output, std::vector<std::vector<float>>& rows) {
  for (std::size_t i = 0; i < rows.size(); ++i) {
    rows[i].insert(rows[i].end(), output.scores(i).begin(), output.scores(i).end());
  }
}

/// The logits of the first `length` tokens, at the expected positions.
void expect_logits(std::span<const float> actual, int length, const Expected& expected,
                   double limit) {
  const std::size_t size = expected.logits.size() / expected.positions.size();
  ASSERT_EQ(actual.size(), length * size);
  for (std::size_t n = 0; n < expected.positions.size() && expected.positions[n] < length; ++n) {
    ASSERT_TRUE(all_near(actual.subspan(expected.positions[n] * size, size),
                         std::span(expected.logits).subspan(n * size, size), limit))
        << "at position " << expected.positions[n] << " of " << length;
  }
}

void expect_state(Runtime& runtime, int slot, const Expected& expected, double limit) {
  const std::vector<NamedTensor> tensors = state_tensors(runtime.program(), runtime.read(slot));
  ASSERT_EQ(tensors.size(), expected.state.size());
  for (const NamedTensor& tensor : tensors) {
    const std::vector<float>& values = expected.state.at(tensor.name);
    const auto [low, high] = std::ranges::minmax(values);
    EXPECT_TRUE(all_near(tensor.view.to_floats(), values, limit * std::max(-low, high)))
        << tensor.name;
  }
}

constexpr int kSlot = 2;

void expect_alone(const LoadedModel& model, const Expected& expected, const Tolerance& tolerance,
                  int chunk_size, int length) {
  SCOPED_TRACE(fmt::format("alone, in chunks of {}", chunk_size));
  Runtime runtime(model, {4, chunk_size});
  const std::span tokens = std::span(expected.tokens).first(length);
  expect_logits(run_all(runtime, {{sequence_of(kSlot, tokens)}}).front(), length, expected,
                tolerance.logits);
  if (length == std::ssize(expected.tokens))
    expect_state(runtime, kSlot, expected, tolerance.state);
}

/// With a prefix of another length before it, another prompt after it, and a decoding row in every
/// step, in a slot that has been used before.
void expect_batched(const LoadedModel& model, const Expected& expected, const Tolerance& tolerance,
                    int chunk_size) {
  SCOPED_TRACE(fmt::format("batched, in chunks of {}", chunk_size));
  const std::span tokens(expected.tokens);
  const auto whole = static_cast<int>(tokens.size());
  Runtime runtime(model, {4, chunk_size});
  run_all(runtime, {{sequence_of(kSlot, tokens.last(1))}});
  runtime.init(kSlot);
  Input input{{sequence_of(3, tokens.first(whole / 7)), sequence_of(kSlot, tokens),
               sequence_of(0, tokens.last(whole / 9), Outputs::Last), SlotInput{1}}};
  std::vector<std::vector<float>> rows(input.sequences.size());
  int decoded = 0;
  while (!input.exhausted()) {
    if (decoded < whole) input.sequences[3].tokens.emplace_back(tokens[decoded++]);
    append_scores(runtime.infer(input), rows);
  }
  expect_logits(rows[0], whole / 7, expected, tolerance.logits);
  expect_logits(rows[1], whole, expected, tolerance.logits);
  expect_logits(rows[3], decoded, expected, tolerance.logits);
  expect_state(runtime, kSlot, expected, tolerance.state);
}

}  // namespace

Checkpoint checkpoint_of(const reference::Tensors& tensors) {
  Checkpoint::Tensors views;
  for (const auto& [name, tensor] : tensors) {
    const auto view = TensorView::contiguous(DType::F32, tensor.shape,
                                             Bytes::own(converted<float>(tensor.values)));
    views[name] = {tensor.shape, [view] { return TensorView(view); }};
  }
  return {"test.pth", std::move(views)};
}

Checkpoint checkpoint_at(const std::filesystem::path& path) {
  return read_checkpoint(open_tensor_file(file_source(path)));
}

LoadedModel small_model(std::shared_ptr<Device> device, Precision precision) {
  return load_model(checkpoint_of(reference::random_rwkv7(kSmallSizes, 1)), std::move(device),
                    {precision});
}

std::vector<TokenId> random_tokens(int count, int vocabulary, std::uint64_t seed) {
  Random random(seed);
  std::vector<TokenId> tokens(count);
  for (TokenId& token : tokens) token = static_cast<TokenId>(random.next() % vocabulary);
  return tokens;
}

SlotInput sequence_of(int slot, std::span<const TokenId> tokens, Outputs outputs) {
  return {slot, {tokens.begin(), tokens.end()}, outputs};
}

std::vector<std::vector<float>> run_all(Runtime& runtime, Input input) {
  std::vector<std::vector<float>> rows(input.sequences.size());
  while (!input.exhausted()) append_scores(runtime.infer(input), rows);
  return rows;
}

testing::AssertionResult all_near(std::span<const float> actual, std::span<const float> expected,
                                  double limit) {
  if (actual.size() != expected.size() || actual.empty()) {
    return testing::AssertionFailure() << actual.size() << " values, for " << expected.size();
  }
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (!(std::abs(actual[i] - expected[i]) <= limit)) {
      return testing::AssertionFailure()
             << fmt::format("value {} of {} is {}, not {} ± {}", i, actual.size(), actual[i],
                            expected[i], limit);
    }
  }
  return testing::AssertionSuccess();
}

Expected Expected::from_model(const LoadedModel& model, const std::vector<TokenId>& tokens) {
  Runtime runtime(model, {});
  Expected expected{tokens, std::vector<int>(tokens.size()),
                    run_all(runtime, {{sequence_of(0, tokens)}}).front()};
  std::iota(expected.positions.begin(), expected.positions.end(), 0);
  for (const NamedTensor& tensor : state_tensors(runtime.program(), runtime.read(0)))
    expected.state[tensor.name] = tensor.view.to_floats();
  return expected;
}

Expected Expected::from_golden(const std::filesystem::path& path) {
  const TensorFile file = open_tensor_file(file_source(path));
  Expected expected{converted<TokenId>(file.view("tokens").to_floats()),
                    converted<int>(file.view("positions").to_floats()),
                    file.view("logits").to_floats()};
  for (const auto& [name, entry] : file.tensors) {
    if (name.starts_with("state.")) expected.state[name] = file.view(name).to_floats();
  }
  return expected;
}

Expected Expected::from_reference(const reference::Tensors& tensors, std::vector<TokenId> tokens) {
  const reference::Model model(tensors);
  reference::State state = model.initial_state();
  Expected expected{std::move(tokens)};
  for (const TokenId token : expected.tokens) {
    expected.positions.push_back(static_cast<int>(expected.positions.size()));
    for (const double logit : model.step(state, token))
      expected.logits.push_back(static_cast<float>(logit));
  }
  for (const auto& [name, values] : state) expected.state[name] = converted<float>(values);
  return expected;
}

void expect_agreement(const LoadedModel& model, const Expected& expected,
                      const Tolerance& tolerance, const std::vector<int>& chunk_sizes) {
  const auto whole = static_cast<int>(expected.tokens.size());
  if (model.device->info().kind == DeviceKind::SoftwareGpu) {
    // It is a hundred times slower than the CPU, so it takes all the tokens only once. With the
    // decoding row, a chunk of 255 fills its tiles.
    const int largest = std::min(std::ranges::max(chunk_sizes), 255);
    expect_alone(model, expected, tolerance, 1, std::min(whole, 2));
    expect_alone(model, expected, tolerance, 7, std::min(whole, 11));
    return expect_batched(model, expected, tolerance, largest);
  }
  for (const int chunk_size : chunk_sizes) {
    expect_alone(model, expected, tolerance, chunk_size, whole);
    expect_batched(model, expected, tolerance, chunk_size);
  }
}

}  // namespace godwit::test
