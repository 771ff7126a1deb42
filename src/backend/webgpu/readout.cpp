#include "backend/webgpu/readout.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>

namespace godwit::webgpu {
namespace {

constexpr float kLargest = std::numeric_limits<float>::max();

/// Matches Command in shaders/logits.wgsl. Offsets are in words.
struct Command {
  std::uint32_t supplied = 0, start = 0, result = 0;
  std::uint32_t slot = 0, greedy = 0, typical = 0, temperature_last = 0, top_k = 0;
  float top_p = 1, scale = 1, final_scale = 1, log_min_p = 0, most_nats = 0, number = 0;
  std::uint32_t adjustments = 0, adjustment_count = 0, mask = 0, scratch = 0;
  std::int32_t token = 0, token_result = -1;
  std::uint32_t alternatives = 0;
};

void set_sampler(Command& command, const Sampler& given, int vocabulary) {
  const Sampler sampler = given.simplified();
  command.greedy = static_cast<std::uint32_t>(sampler.temperature == 0);
  command.typical = static_cast<std::uint32_t>(sampler.typical);
  command.temperature_last = static_cast<std::uint32_t>(sampler.temperature_last);
  command.top_k = sampler.top_k < vocabulary ? sampler.top_k : 0;
  command.top_p = sampler.top_p;
  command.final_scale = std::min(1 / sampler.temperature, kLargest);
  command.scale = sampler.temperature_last ? 1 : command.final_scale;
  command.log_min_p = std::max(std::log(sampler.min_p), -kLargest);
  command.most_nats = std::min(sampler.most_surprise * std::numbers::ln2_v<float>, kLargest);
  command.number = sampler.uniform;
}

/// Serialises a Readout for the kernels: the indices of the first query and the first score, the
/// commands, and then the data that the commands point to.
class Packer {
 public:
  Packer(const Readout& readout, const Rows& logits, int outputs, int vocabulary)
      : logits_(logits), outputs_(outputs), vocabulary_(vocabulary) {
    const std::size_t scores = readout.scores == Scores::None ? 0 : readout.score_rows.size();
    const std::size_t first_score = readout.samples.size() + readout.queries.size();
    words.resize(kHeader + (first_score + scores) * kCommandWords);
    words[0] = readout.samples.size();
    words[1] = first_score;

    supplied_ = words.size();
    for (const auto& row : readout.supplied) append(std::as_bytes(std::span(*row)), vocabulary);
    adjustments_ = words.size();
    append(std::as_bytes(std::span(readout.adjustments)), 3 * readout.adjustments.size());
    masks_ = words.size();
    for (const auto& mask : readout.masks) append(std::as_bytes(std::span(*mask)), mask_words());

    for (const SampleRequest& request : readout.samples) add_sample(request);
    for (const LogProbQuery& query : readout.queries) add_query(query);
    for (std::size_t n = 0; n < scores; ++n) add(on_row(readout.score_rows[n]), vocabulary);
    layout.samples = readout.samples.size();
    layout.scores = scores * vocabulary;
  }

  std::vector<std::uint32_t> words;
  ResultLayout layout;
  std::uint64_t result_words = 0;
  std::uint64_t scratch_words = 0;
  bool all_greedy = true;

 private:
  static constexpr std::size_t kHeader = 2;
  static constexpr std::size_t kCommandWords = sizeof(Command) / 4;

  [[nodiscard]] std::size_t mask_words() const { return ceil_div(vocabulary_, 32); }

  /// Truncates or zero-pads to `count` words.
  void append(std::span<const std::byte> bytes, std::size_t count) {
    words.resize(words.size() + count);
    std::copy_n(bytes.begin(), std::min(bytes.size(), 4 * count),
                std::as_writable_bytes(std::span(words).last(count)).begin());
  }

  [[nodiscard]] Command on_row(int row) const {
    Command command;
    command.supplied = static_cast<std::uint32_t>(row >= outputs_);
    command.start = row >= outputs_
                        ? supplied_ + static_cast<std::uint64_t>(row - outputs_) * vocabulary_
                        : logits_.range(row, 1).offset / 4;
    return command;
  }

  void add(Command command, int results) {
    command.result = result_words;
    result_words += results;
    std::memcpy(&words[kHeader + commands_++ * kCommandWords], &command, sizeof command);
  }

  void add_sample(const SampleRequest& request) {
    Command command = on_row(request.output);
    set_sampler(command, request.sampler, vocabulary_);
    all_greedy = all_greedy && command.greedy != 0;
    command.slot = request.slot;
    command.adjustments = adjustments_ + std::size_t{3} * request.first_adjustment;
    command.adjustment_count = request.adjustments;
    command.mask = request.mask < 0 ? 0 : masks_ + request.mask * mask_words();
    command.scratch = scratch_words;
    if (request.mask >= 0 || request.adjustments > 0) scratch_words += vocabulary_;
    add(command, 2);
  }

  void add_query(const LogProbQuery& query) {
    Command command = on_row(query.output);
    command.token = query.token;
    command.token_result = 2 * query.sample;
    command.alternatives = query.alternatives;
    layout.alternatives.push_back(query.alternatives);
    add(command, 1 + 2 * query.alternatives);
  }

  const Rows& logits_;
  int outputs_;
  int vocabulary_;
  std::size_t commands_ = 0;
  std::size_t supplied_ = 0, adjustments_ = 0, masks_ = 0;
};

template <class T>
T take(std::span<const std::byte>& bytes) {
  T value{};
  std::memcpy(&value, bytes.data(), sizeof value);
  bytes = bytes.subspan(sizeof value);
  return value;
}

}  // namespace

StepResult ResultLayout::unpack(std::span<const std::byte> results) const {
  StepResult output;
  for (std::size_t n = 0; n < samples; ++n) {
    output.tokens.push_back(take<TokenId>(results));
    output.shares.push_back(take<float>(results));
  }
  for (const int count : alternatives) {
    output.log_probs.push_back(take<float>(results));
    for (int n = 0; n < count; ++n)
      output.alternatives.push_back({take<TokenId>(results), take<float>(results)});
  }
  output.scores.resize(scores);
  const std::span bytes = std::as_writable_bytes(std::span(output.scores));
  std::ranges::copy(results.first(bytes.size()), bytes.begin());
  results = results.subspan(bytes.size());
  for (std::size_t n = 0; n < sums; ++n) output.sums.push_back(take<float>(results));
  return output;
}

ReadoutRunner::ReadoutRunner(Context& context, int vocabulary, Rows sampled)
    : context_(context), vocabulary_(vocabulary), sampled_(std::move(sampled)) {}

Dispatch ReadoutRunner::dispatch(Kernel kernel, const Rows& logits, std::size_t count) {
  const Range& rows = logits.buffer.buffer ? logits.buffer : inputs_;
  Dispatch& kept = dispatches_[{kernel, rows.buffer}];
  if (!kept.pipeline) {
    const bool samples = kernel == Kernel::Greedy || kernel == Kernel::Sample;
    // A row has one workgroup, which needs many threads to hide memory latency.
    const int threads =
        context_.kind() == DeviceKind::DiscreteGpu && context_.limits().workgroup_bytes >= 32768
            ? std::min(context_.limits().threads, 1024)
            : 64;
    KernelCall call(samples ? "sample" : (kernel == Kernel::LogProb ? "log_prob" : "score"),
                    threads);
    call.define("SAMPLES", static_cast<int>(kernel == Kernel::Sample))
        .define("SOFTMAX", static_cast<int>(kernel == Kernel::Probabilities))
        .set("vocabulary", vocabulary_)
        .binds("commands", inputs_, "Commands")
        .binds("words", inputs_, "array<u32>")
        .binds("logits", rows, "array<u32>")
        .writes("result", {results_}, kWord)
        .grid(1);
    if (samples) call.writes("scratch", {scratch_}, kWord).writes("sampled", sampled_, kWord);
    kept = prepare(context_, {&call, 1})->dispatches.front();
  }
  kept.groups[0] = count;
  return kept;
}

ReadoutRunner::Started ReadoutRunner::start(const Readout& readout, const Rows& logits,
                                            int outputs) {
  Packer packed(readout, logits, outputs, vocabulary_);
  if (packed.result_words == 0) return {};
  const auto grow = [&](Range& buffer, std::uint64_t words) {
    if (context_.grow(buffer, 4 * words, "a step's rows of logits")) dispatches_.clear();
  };
  grow(inputs_, packed.words.size());
  grow(scratch_, packed.scratch_words);
  grow(results_, packed.result_words);

  auto commands = std::make_shared<Commands>();
  const auto add = [&](Kernel kernel, std::size_t count) {
    if (count > 0) commands->dispatches.push_back(dispatch(kernel, logits, count));
  };
  add(packed.all_greedy ? Kernel::Greedy : Kernel::Sample, readout.samples.size());
  add(Kernel::LogProb, readout.queries.size());
  add(readout.scores == Scores::Logits ? Kernel::Logits : Kernel::Probabilities,
      packed.layout.scores / vocabulary_);
  context_.gpu().write(inputs_, bytes_of(packed.words));
  context_.gpu().run(std::move(commands));
  return {{results_.part(0, 4 * packed.result_words)}, std::move(packed.layout)};
}

void ReadoutRunner::pool(std::span<const Pool> pools, const Rows& result, int width,
                         Started& started) {
  constexpr int kThreads = 64;
  started.layout.sums = pools.size() * width;
  const std::uint64_t bytes = started.layout.sums * sizeof(float);
  context_.grow(pools_, pools.size_bytes(), "a step's pools");
  context_.grow(sums_, bytes, "a step's embeddings");
  const KernelCall call = KernelCall("pool", kThreads)
                              .set("width", width)
                              .binds("pools", pools_, "array<vec2u>")
                              .reads("source", result, kFloat)
                              .writes("sums", {sums_}, kFloat)
                              .grid(ceil_div(width, kThreads), std::ssize(pools));
  const std::span<const std::byte> list = std::as_bytes(pools);
  context_.gpu().write(pools_, {list.begin(), list.end()});
  context_.gpu().run(prepare(context_, {&call, 1}));
  started.results.push_back(sums_.part(0, bytes));
}

}  // namespace godwit::webgpu
