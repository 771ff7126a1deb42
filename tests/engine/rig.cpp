#include "engine/rig.hpp"

#include "backend/cpu/device.hpp"
#include "grammar/grammar_cache.hpp"

namespace godwit::test {
namespace {

LanguageModel language_of(std::shared_ptr<const Tokenizer> tokenizer, const Checkpoint& checkpoint,
                          std::vector<Hook> hooks, std::shared_ptr<Device> device) {
  return {load_model(checkpoint, std::move(device),
                     {.precision = Precision::Fp32, .hooks = std::move(hooks)}),
          std::move(tokenizer), Fingerprint("tiny"), ChatTemplate::world()};
}

std::shared_ptr<const Tokenizer> tiny_tokenizer() {
  std::vector<std::string> pieces{"", " ", "\n", "\n\n", ":", "\xC3", "\xA9", "\xFF"};
  for (const char letter : std::string_view("abcdefghijklmnopqrstuvwxyzASU"))
    pieces.emplace_back(1, letter);
  for (int pair = 0; std::ssize(pieces) < kTinyVocabulary; ++pair)
    pieces.push_back({static_cast<char>('a' + pair / 8), static_cast<char>('a' + pair % 8)});
  return piece_tokenizer("tiny", std::move(pieces));
}

Sizing sizing_of(const LanguageModel& language, const RigOptions& options) {
  const std::uint64_t snapshot = size_engine(language.model, {}, 1).snapshot_bytes;
  // With room for the tokens too.
  const auto bytes = [&](int snapshots) { return snapshots * snapshot + snapshot * 9 / 10; };
  EngineOptions engine{options.slots, options.max_queue, bytes(options.device_snapshots),
                       bytes(options.host_snapshots), options.buffered_events};
  engine.speculate = options.speculates ? Speculation::Auto : Speculation::Off;
  Sizing sizing = size_engine(language.model, engine, options.chunk_size, language.draft);
  sizing.speculation.costs = {options.speculates.value_or(1)};
  // Steps seem so slow that every grammar mask is waited for.
  if (!options.times_steps) sizing.speculation.costs.fixed_seconds = 1000;
  sizing.capacity.spare_slots += options.parked_on_device - sizing.device_parking;
  sizing.capacity.host_slots += options.parked - options.parked_on_device - sizing.host_parking;
  sizing.device_parking = options.parked_on_device;
  sizing.host_parking = options.parked - options.parked_on_device;
  sizing.turn = options.turn;
  sizing.look_ahead = options.look_ahead.value_or(sizing.look_ahead);
  return sizing;
}

}  // namespace

std::shared_ptr<Device> one_cpu_thread() { return cpu::open({.threads = 1}); }

reference::Tensors tiny_tensors(reference::Version version) {
  return reference::random_model(version, {kTinyVocabulary, 64, 2, 64, 64, 8, 8, 8, 8}, 1);
}

LanguageModel tiny_language(std::vector<Hook> hooks, std::shared_ptr<Device> device,
                            reference::Version version) {
  return language_of(tiny_tokenizer(), checkpoint_of(tiny_tensors(version)), std::move(hooks),
                     std::move(device));
}

LanguageModel world_language(std::vector<Hook> hooks) {
  static const Checkpoint checkpoint =
      checkpoint_of(reference::random_rwkv7({65536, 16, 2, 16, 32, 4, 4, 4, 4}, 1));
  return language_of(world_tokenizer(), checkpoint, std::move(hooks), one_cpu_thread());
}

LanguageModel with_tiny_draft(LanguageModel language) {
  reference::Tensors tensors = tiny_tensors();
  for (double& weight : tensors.at("blocks.1.ffn.value.weight").values) weight *= 0.5;
  language.draft =
      load_model(checkpoint_of(tensors), language.model.device, {.precision = Precision::Fp32});
  return language;
}

std::shared_ptr<const Constraint> regex_of(const LanguageModel& language, std::string pattern) {
  return grammar::GrammarCache::shared().get(language.tokenizer,
                                             {.answer = Grammar::regex(std::move(pattern))});
}

Rig::Rig(const LanguageModel& language, const RigOptions& options)
    : scheduler_(language, sizing_of(language, options), options.shared) {}

Generation Rig::submit(const Request& request) {
  const auto* state = std::get_if<ModelState>(&request.state);
  return scheduler_.submit(prepare_request(
      request, scheduler_.language(), state != nullptr ? std::optional(*state) : std::nullopt));
}

Result Rig::run(const Request& request) {
  Result result = submit(request).collect();
  result.check();
  return result;
}

Result run_alone(const LanguageModel& language, const Request& request) {
  return Rig(language, {.slots = 1, .chunk_size = 64, .host_snapshots = 0, .look_ahead = false})
      .run(request);
}

Request greedy(Prompt prompt, int max_tokens) {
  return {.prompt = std::move(prompt),
          .sampling = {.temperature = 0},
          .max_tokens = max_tokens,
          .ignore_end_of_text = true};
}

Tokens ids_of(const Answer& answer) {
  Tokens ids;
  for (const ScoredToken& token : answer.tokens) ids.push_back(token.token);
  return ids;
}

Tokens operator+(Tokens first, const Tokens& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Hook Gate::hook() {
  const HostCallback hold = [this](std::span<const HostRows> buffers) {
    std::unique_lock lock(mutex_);
    steps_.emplace_back(buffers[0].slots.begin(), buffers[0].slots.end());
    changed_.notify_all();
    changed_.wait(lock, [this] { return steps_.size() <= allowed_; });
  };
  return {HookPoint::PostEmbedLayerNorm, {}, [hold](HookSite& site) {
            site.on_host({site.buffer("x")}, hold);
          }};
}

void Gate::pass(int steps) {
  std::unique_lock lock(mutex_);
  allowed_ += steps;
  changed_.notify_all();
  changed_.wait(lock, [this] { return steps_.size() > allowed_; });
}

void Gate::open() {
  const std::lock_guard lock(mutex_);
  allowed_ = std::numeric_limits<std::size_t>::max();
  changed_.notify_all();
}

std::vector<std::vector<int>> Gate::steps() {
  const std::lock_guard lock(mutex_);
  return steps_;
}

Hook Script::hook() {
  const HostCallback speak = [this](std::span<const HostRows> buffers) {
    for (std::size_t row = 0; row < buffers[0].size(); ++row) {
      buffers[0][row][left_.empty() ? 0 : left_.back()] = 1000;
      if (!left_.empty()) left_.pop_back();
    }
  };
  return {HookPoint::PostHead, {}, [speak](HookSite& site) {
            site.on_host({site.buffer("logits")}, speak);
          }};
}

}  // namespace godwit::test
