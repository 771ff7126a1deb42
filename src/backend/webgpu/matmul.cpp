#include "backend/webgpu/matmul.hpp"

#include <algorithm>
#include <bit>

namespace godwit::webgpu {
namespace {

constexpr std::size_t kMostMatMuls = 8;
constexpr std::size_t kMostWeightBuffers = 5;
/// More rows than this take the GEMM rather than the GEMV.
constexpr int kFewRows = 32;
/// The workgroup memory of 128-wide fp32 tiles with a code book. In f16 they fit any device.
constexpr int kLargeTileBytes = 16704;

/// Matches MatMul in shaders/matmul.wgsl.
struct alignas(16) MatMulLayout {
  MatrixLayout matrix;
  std::uint32_t buffer = 0;
  std::uint32_t source = 0, source_stride = 0;
  std::uint32_t result = 0, result_stride = 0, outputs = 0;
  std::uint32_t activation = 0, accumulate = 0;
  std::uint32_t first_group = ~0U;
};

/// One piece of one matmul's matrix.
struct Task {
  const MatMul* matmul;
  const WeightSpec* spec;
  const Piece* piece;

  [[nodiscard]] bool by_input() const { return is_by_input(*spec); }
  [[nodiscard]] int outputs() const { return by_input() ? piece->columns : piece->rows; }
  [[nodiscard]] int inputs() const { return by_input() ? piece->rows : piece->columns; }
};

/// The tasks of one dispatch.
struct Group {
  std::vector<Task> tasks;
  std::vector<WeightBuffer> buffers;  ///< One may come several times, for different encodings.

  [[nodiscard]] std::size_t index_of(const Task& task) const {
    const auto serves = [&](const WeightBuffer& other) {
      return other.range.buffer == task.piece->stored.buffer.buffer &&
             other.spec->encoding == task.spec->encoding;
    };
    return std::ranges::find_if(buffers, serves) - buffers.begin();
  }

  [[nodiscard]] int blocks(int outputs) const {
    int count = 0;
    for (const Task& task : tasks) count += ceil_div(task.outputs(), outputs);
    return count;
  }
};

class MatMulRecorder {
 public:
  MatMulRecorder(const Bindings& bindings, int rows, std::vector<KernelCall>& calls)
      : at_(bindings), context_(bindings.context), rows_(rows), calls_(calls) {}

  void add(const Task& task) {
    auto group =
        std::ranges::find_if(groups_, [&](const Group& some) { return joins(task, some); });
    if (group == groups_.end()) group = groups_.emplace(group);
    if (group->index_of(task) == group->buffers.size())
      group->buffers.push_back({task.piece->stored.buffer, task.spec});
    group->tasks.push_back(task);
  }

  void finish() {
    for (const Group& group : groups_) {
      const Task& first = group.tasks.front();
      if (is_gemm()) {
        gemm(group);
      } else {
        first.by_input() ? sparse_gemv(group) : gemv(group);
      }
    }
  }

 private:
  [[nodiscard]] bool is_gemm() const { return rows_ > kFewRows; }

  [[nodiscard]] bool joins(const Task& task, const Group& group) const {
    const Task& first = group.tasks.front();
    const auto together = [&](BufferId MatMul::* operand) {
      return at_[task.matmul->*operand].buffer.buffer == at_[first.matmul->*operand].buffer.buffer;
    };
    const CodeBook* book = quant_layout_of(task.spec->encoding).book;
    const auto has_another_book = [&](const Task& other) {
      const CodeBook* own = quant_layout_of(other.spec->encoding).book;
      return book != nullptr && own != nullptr && own != book;
    };
    return !task.by_input() && !first.by_input() &&
           std::ranges::none_of(group.tasks, has_another_book) && together(&MatMul::in) &&
           together(&MatMul::out) && group.tasks.size() < kMostMatMuls &&
           group.index_of(task) < (is_gemm() ? 1 : kMostWeightBuffers);
  }

  /// Compiling is slow on a software GPU, so it gets just one variant of a quantised kernel.
  [[nodiscard]] bool is_frugal(const Group& group) const {
    return context_.is_software() && is_quantised(group.tasks.front().spec->encoding);
  }

  /// The rows that a workgroup takes.
  [[nodiscard]] int rows_at_once(const Group& group) const {
    if (context_.is_software()) return rows_ == 1 && !is_frugal(group) ? 1 : kRowsAtOnce;
    return rows_ <= 2 ? rows_ : kRowsAtOnce;
  }

  /// Starts a call of a kernel that includes matmul.wgsl, with `outputs` outputs per workgroup.
  KernelCall& start(std::string_view kernel, int threads, const Group& group, int outputs) {
    std::array<MatMulLayout, kMostMatMuls> layouts;
    std::uint32_t next_group = 0;
    for (std::size_t n = 0; n < group.tasks.size(); ++n) {
      const Task& task = group.tasks[n];
      const Rows& in = at_[task.matmul->in];
      const Rows& out = at_[task.matmul->out];
      const int first_output = task.piece->first_row + task.piece->first_column;
      const auto quads = [](std::uint64_t bytes) {
        return static_cast<std::uint32_t>(bytes / kQuadBytes);
      };
      layouts[n] = {.matrix = {*task.spec, *task.piece},
                    .buffer = static_cast<std::uint32_t>(group.index_of(task)),
                    .source = quads(in.offset),
                    .source_stride = quads(in.stride),
                    .result = quads(out.offset + first_output * sizeof(float)),
                    .result_stride = quads(out.stride),
                    .outputs = static_cast<std::uint32_t>(task.outputs()),
                    .activation = static_cast<std::uint32_t>(task.matmul->activation),
                    .accumulate = static_cast<std::uint32_t>(task.matmul->accumulate),
                    .first_group = next_group};
      next_group += ceil_div(task.outputs(), outputs);
    }
    const MatMul& first = *group.tasks.front().matmul;
    return calls_.emplace_back(at_.call(kernel, threads, first.in))
        .set_block("matmuls", "array<MatMul, 8>", std::as_bytes(std::span(layouts)))
        .writes("result", {at_[first.out].buffer}, kQuad);
  }

  void bind_operands(KernelCall& call, const Group& group) const {
    const Task& first = group.tasks.front();
    call.reads("source", {at_[first.matmul->in].buffer}, kQuad);
    bind_weights(call, group.buffers);
  }

  [[nodiscard]] int gemv_threads(const Group& group, int rows) const {
    if (context_.is_software()) return 16;
    unsigned inputs = 0;
    for (const Task& task : group.tasks) inputs = std::max<unsigned>(inputs, task.inputs());
    // Every thread adds to the final reduction, so extra threads pay only with many inputs.
    const int most = rows == 1 && context_.features().subgroups ? 128 : 64;
    return std::clamp(static_cast<int>(std::bit_floor(inputs / 16)), 32, most);
  }

  void gemv(const Group& group) {
    const int rows = rows_at_once(group);
    // More outputs share a read of the rows; fewer keep more workgroups in flight.
    const Task& first = group.tasks.front();
    const bool has_factors = quant_layout_of(first.spec->encoding).group > 0;
    const int quads = (rows == 1 && !has_factors) || context_.is_software() ? 1 : 2;
    KernelCall& call = start("gemv", gemv_threads(group, rows), group, 4 * quads)
                           .define("ROWS", rows)
                           .define("QUADS", quads)
                           .grid(ceil_div(rows_, rows), group.blocks(4 * quads));
    bind_operands(call, group);
  }

  void gemm(const Group& group) {
    const Task& first = group.tasks.front();
    const bool half = context_.features().f16 && first.spec->encoding == Encoding::F16;
    // Large tiles halve the reads, but they must fit, and be numerous enough to fill the device.
    const int wanted = context_.kind() == DeviceKind::DiscreteGpu ? 96 : 1;
    const bool large = rows_ >= 128 && !is_frugal(group) &&
                       (half || context_.limits().workgroup_bytes >= kLargeTileBytes) &&
                       ceil_div(rows_, 128) * group.blocks(128) >= wanted;
    const int size = large ? 128 : 64;
    KernelCall& call = start("gemm", 256, group, size)
                           .define("LINES", size / 16)
                           .define("QUADS", size / 64)
                           .define("F16", static_cast<int>(half))
                           .define("BY_INPUT", static_cast<int>(first.by_input()))
                           .grid(ceil_div(rows_, size), group.blocks(size));
    bind_operands(call, group);
  }

  void sparse_gemv(const Group& group) {
    constexpr int kThreads = 64;
    const Task& task = group.tasks.front();
    const bool software = context_.is_software();
    const int rows = rows_at_once(group);
    const int share = software || rows == 1 ? 2 : 4;
    const int slices = ceil_div(task.inputs(), share * kThreads);
    const std::uint64_t stride = stride_of(task.outputs());
    context_.grow(at_.scratch, stride * slices * round_up(rows_, rows), "partial sums");
    const Rows partial{at_.scratch, 0, stride};

    KernelCall& call =
        calls_.emplace_back(at_.call("sparse_gemv", kThreads, task.matmul->in))
            .define("ROWS", rows)
            .define("SHARE", share)
            .define("BATCH", software ? 2 : 8)
            .set("slices", slices)
            .reads("source", at_[task.matmul->in], kFloat)
            .writes("partial", partial, kQuad)
            .grid(ceil_div(rows_, rows), ceil_div(task.outputs(), 8 * kThreads), slices);
    bind_piece(call, *task.spec, *task.piece);
    start("split_k_sum", software ? 16 : 256, group, 1)
        .set("slices", slices)
        .reads("partial", partial, kQuad)
        .grid(ceil_div(task.outputs(), 32), rows_);
  }

  const Bindings& at_;
  const Context& context_;
  int rows_;
  std::vector<KernelCall>& calls_;
  std::vector<Group> groups_;
};

}  // namespace

void record_matmuls(const Bindings& bindings, std::span<const MatMul> matmuls,
                    std::vector<KernelCall>& calls) {
  if (matmuls.empty() || bindings.rows(matmuls.front().in) == 0) return;
  MatMulRecorder recorder(bindings, bindings.rows(matmuls.front().in), calls);
  for (const MatMul& matmul : matmuls) {
    const DeviceWeight& matrix = bindings[matmul.matrix];
    for (const Piece& piece : matrix.pieces()) recorder.add({&matmul, &matrix.spec(), &piece});
  }
  recorder.finish();
}

}  // namespace godwit::webgpu
