#include "backend/webgpu/recorder.hpp"

#include <algorithm>

#include "backend/webgpu/matmul.hpp"
#include "base/error.hpp"
#include "graph/compose.hpp"

namespace godwit::webgpu {
namespace {

/// For kernels with one thread per quad.
constexpr int kThreads = 64;
/// For kernels that reduce over a row.
constexpr int kRowThreads = 256;

class Recorder {
 public:
  Recorder(const Bindings& bindings, std::vector<KernelCall>& calls)
      : at_(bindings), calls_(calls) {}

  template <class Op>
    requires kComposed<Op> || std::is_same_v<Op, HostCall>
  void operator()(const Op& /*op*/) {
    fail(ErrorCode::Internal, "an operation without a kernel was recorded");
  }

  void operator()(const Embed& op) {
    const DeviceWeight& table = at_[op.table];
    for (const Piece& piece : table.pieces()) {
      KernelCall& call = by_quads("embed", op.out, 2)
                             .set("first_token", piece.first_row)
                             .reads("sampled", at_.slots.sampled(), kWord);
      bind_piece(call, table.spec(), piece);
    }
  }

  void operator()(const SelectOutputs& op) {
    by_quads("select_outputs", op.out).reads("source", at_[op.in], kQuad);
  }

  void operator()(const Normalize& op) {
    add_norm(by_groups(op.in, op.group, op.out).define("NORMALIZE", 1), op.norm, kFloat);
  }

  void operator()(const GroupSum& op) { by_groups(op.in, op.group, op.out); }

  void operator()(const Shift& op) {
    by_quads("shift", op.out)
        .reads("source", at_[op.in], kQuad)
        .writes("state", at_.slots.part(op.state), kQuad);
  }

  void operator()(const Map& op) {
    KernelCall& call = by_quads("map", op.out)
                           .set("mixes", static_cast<int>(op.function == Map::Function::Mix))
                           .set("activation", static_cast<int>(op.activation));
    add(call, {{"a", op.a}, {"b", op.b}, {"c", op.c}}, kQuad);
  }

  void operator()(const MatMul& op) { record_matmuls(at_, {&op, 1}, calls_); }
  void operator()(const MatMuls& op) { record_matmuls(at_, op.matmuls, calls_); }

  void operator()(const RowMatMul& op) {
    start("row_matmul", kThreads, op.out)
        .set("width", width(op.out))
        .reads("source", at_[op.in], kFloat)
        .reads("matrices", at_[op.matrices], kFloat)
        .writes("result", at_[op.out], kFloat)
        .grid(ceil_div(width(op.out), kThreads), at_.rows(op.out));
  }

  void operator()(const Scan4& op) {
    KernelCall& call = by_quads("scan4", op.out)
                           .writes("numerator", at_.slots.part(op.numerator), kQuad)
                           .writes("denominator", at_.slots.part(op.denominator), kQuad)
                           .writes("exponent", at_.slots.part(op.exponent), kQuad)
                           .grid(ceil_div(width(op.out), 4 * kThreads), at_.shape.runs);
    add(call,
        {{"key", op.key}, {"value", op.value}, {"log_decay", op.log_decay}, {"bonus", op.bonus}},
        kQuad);
  }

  void operator()(const Scan6& op) {
    KernelCall call = by_heads("scan", op.state, op.out);
    add(call,
        {{"receptance", op.receptance},
         {"decay", op.decay},
         {"key", op.key},
         {"value", op.value},
         {"bonus", op.bonus}},
        kFloat);
    in_windows(call);
  }

  void operator()(const Scan7& op) {
    KernelCall call = by_heads("scan", op.state, op.out).define("SEVEN", 1);
    add(call,
        {{"receptance", op.receptance},
         {"decay", op.decay},
         {"key", op.key},
         {"value", op.value},
         {"removal", op.removal},
         {"rate", op.rate}},
        kFloat);
    in_windows(call);
  }

  void operator()(const ReadState& op) {
    move_state(op.state, op.out).writes("plain", at_[op.out], kFloat);
  }

  void operator()(const WriteState& op) {
    move_state(op.state, op.in).define("WRITE", 1).reads("plain", at_[op.in], kFloat);
  }

  void operator()(const NormShiftMix& op) {
    const int quads = ceil_div(width(op.in), 4);
    const int threads = quads <= kThreads ? kThreads : kRowThreads;
    KernelCall& call = start("norm_shift_mix", threads, op.in)
                           .define("PARTS", ceil_div(quads, threads))
                           .define("MIXES", static_cast<int>(op.mixes.size()))
                           .set("width", width(op.in))
                           .reads("source", at_[op.in], kQuad)
                           .writes("state", at_.slots.part(op.state), kQuad)
                           .grid(ceil_div(quads, threads), at_.shape.tokens);
    add_norm(call, op.norm, kQuad);
    op.gain ? call.reads("gain", at_[op.gain].vector(), kQuad) : call.fills("gain", 1, kQuad);
    for (std::size_t n = 0; n < op.mixes.size(); ++n) {
      call.reads(fmt::format("amount{}", n), at_[op.mixes[n].amount].vector(), kQuad)
          .writes(fmt::format("mixed{}", n), at_[op.mixes[n].out], kQuad);
    }
  }

  void operator()(const Wkv7& op) {
    const bool first_layer = !op.value_mix.in;
    // The first layer binds dummies for the operands it lacks, so that all layers share a pipeline.
    const Wkv7::Gate& value_mix = first_layer ? op.rate : op.value_mix;
    KernelCall call = by_heads("wkv7", op.state, op.out)
                          .set("first_layer", static_cast<int>(first_layer))
                          .set_float("decay_scale", kDecayScale)
                          .writes("first_value", at_[op.first_value], kFloat);
    add(call,
        {{"receptance", op.receptance},
         {"key", op.key},
         {"value", op.value},
         {"decay", op.decay.in},
         {"rate", op.rate.in},
         {"value_mix", value_mix.in},
         {"gate", op.gate},
         {"decay_bias", op.decay.bias},
         {"rate_bias", op.rate.bias},
         {"value_bias", value_mix.bias},
         {"removal_scale", op.removal_scale},
         {"key_rate", op.key_rate},
         {"bonus", op.bonus}},
        kFloat);
    add_norm(call, op.norm, kFloat);
    in_windows(call);
  }

 private:
  [[nodiscard]] int width(BufferId id) const { return at_.program[id].width; }

  KernelCall& start(std::string_view kernel, int threads, BufferId like) {
    return calls_.emplace_back(at_.call(kernel, threads, like));
  }

  void add(KernelCall& call, std::initializer_list<std::pair<const char*, Operand>> operands,
           Element element) const {
    for (const auto& [name, operand] : operands) {
      if (const auto* buffer = std::get_if<BufferId>(&operand)) {
        call.reads(name, at_[*buffer], element);
      } else if (const auto* vector = std::get_if<WeightId>(&operand)) {
        call.reads(name, at_[*vector].vector(), element);
      } else {
        call.fills(name, std::get<float>(operand), element);
      }
    }
  }

  void add_norm(KernelCall& call, const Norm& norm, Element element) const {
    add(call.set_float("epsilon", norm.epsilon), {{"weight", norm.weight}, {"bias", norm.bias}},
        element);
  }

  void add_state(KernelCall& call, StateId id) const {
    const bool half = at_.program[id].encoding == Encoding::F16;
    call.define("HALF_STATE", static_cast<int>(half))
        .writes("state", at_.slots.part(id), half ? kWordPair : kQuad);
  }

  /// A thread writes so many quads of `out`.
  KernelCall& by_quads(std::string_view kernel, BufferId out, int quads = 1) {
    return start(kernel, kThreads, out)
        .set("width", width(out))
        .writes("result", at_[out], kQuad)
        .grid(ceil_div(width(out), 4 * quads * kThreads), at_.rows(out));
  }

  KernelCall& by_groups(BufferId in, int group, BufferId out) {
    return start("group", group > kRowThreads ? kRowThreads : kThreads, out)
        .set("size", group)
        .reads("source", at_[in], kFloat)
        .writes("result", at_[out], kFloat)
        .grid(width(out) / group, at_.rows(out));
  }

  [[nodiscard]] KernelCall by_heads(std::string_view kernel, StateId state, BufferId out) const {
    const int size = at_.program[state].head_size;
    if (size > AdapterLimits{}.threads) {
      fail(ErrorCode::Unsupported,
           "WebGPU runs heads of up to {} channels, and this model's have {}. Use --device cpu.",
           AdapterLimits{}.threads, size);
    }
    // A staged token takes seven floats for each channel, and four more.
    const int fitting = AdapterLimits{}.workgroup_bytes / (28 * round_up(size, 4) + 16);
    const int wanted = at_.context.is_software() ? 2 : (at_.shape.tokens > at_.shape.runs ? 8 : 1);
    KernelCall call = at_.call(kernel, round_up(size, 16), out)
                          .define("STAGED", std::min(wanted, fitting))
                          .define("HEAD", size)
                          .define("QUADS", ceil_div(size, 4))
                          .writes("result", at_[out], kFloat)
                          .grid(width(out) / size, at_.shape.runs);
    add_state(call, state);
    return call;
  }

  /// Mesa's software driver stops a thread's loops after 65535 iterations in total, so there each
  /// dispatch takes only a window of each run.
  void in_windows(const KernelCall& call) {
    const int window = at_.context.is_software() ? 128 : at_.shape.tokens;
    for (int first = 0; first < at_.shape.tokens; first += window)
      calls_.emplace_back(call).set("first_position", first).set("end_position", first + window);
  }

  KernelCall& move_state(StateId state, BufferId plain) {
    const StateSpec& spec = at_.program[state];
    const std::int64_t quads = Slots::quads_of(spec);
    KernelCall& call = start("move_state", kThreads, plain)
                           .set("quads", quads)
                           .set("keys", spec.head_size > 0 ? spec.head_size : spec.width)
                           .set("values", std::max(spec.head_size, 1))
                           .grid(ceil_div(quads, kThreads), at_.shape.runs);
    add_state(call, state);
    return call;
  }

  const Bindings& at_;
  std::vector<KernelCall>& calls_;
};

}  // namespace

KernelCall Bindings::call(std::string_view kernel, int threads, BufferId like) const {
  return KernelCall(kernel, threads)
      .binds("step", step, "Step")
      .set("row_set", static_cast<int>(program[like].rows));
}

Program lower(const Program& program) { return compose(program, has_kernel); }

void record(const Bindings& bindings, const Operation& operation, std::vector<KernelCall>& calls) {
  std::visit(Recorder(bindings, calls), operation);
}

}  // namespace godwit::webgpu
