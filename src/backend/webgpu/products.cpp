#include "backend/webgpu/products.hpp"

#include <algorithm>
#include <bit>

namespace godwit::webgpu {
namespace {

constexpr std::size_t kMostProducts = 8;
constexpr std::size_t kMostWeightBuffers = 5;
/// More rows than this are multiplied in tiles.
constexpr int kFewRows = 32;
/// Of tiles of 128 in fp32, with a code book. In f16 they fit any device.
constexpr int kLargeTileBytes = 16704;

/// As MatMul in shaders/product.wgsl.
struct alignas(16) ProductLayout {
  MatrixLayout matrix;
  std::uint32_t buffer = 0;
  std::uint32_t source = 0, source_stride = 0;
  std::uint32_t result = 0, result_stride = 0, outputs = 0;
  std::uint32_t activation = 0, accumulate = 0;
  std::uint32_t first_group = ~0U;
};

/// One piece of one product's matrix.
struct Task {
  const MatMul* product;
  const WeightSpec* spec;
  const Piece* piece;

  [[nodiscard]] bool by_input() const { return spec->use == WeightUse::SparseMatrix; }
  [[nodiscard]] int outputs() const { return by_input() ? piece->columns : piece->rows; }
  [[nodiscard]] int inputs() const { return by_input() ? piece->rows : piece->columns; }
};

/// The tasks of one dispatch.
struct Group {
  std::vector<Task> tasks;
  std::vector<Range> buffers;

  [[nodiscard]] std::size_t index_of(const Task& task) const {
    return std::ranges::find(buffers, task.piece->stored.buffer.buffer, &Range::buffer) -
           buffers.begin();
  }

  [[nodiscard]] int blocks(int outputs) const {
    int count = 0;
    for (const Task& task : tasks) count += ceil_div(task.outputs(), outputs);
    return count;
  }
};

class ProductRecorder {
 public:
  ProductRecorder(const Bindings& bindings, int rows, std::vector<Call>& calls)
      : at_(bindings), context_(bindings.context), rows_(rows), calls_(calls) {}

  void add(const Task& task) {
    auto group =
        std::ranges::find_if(groups_, [&](const Group& some) { return joins(task, some); });
    if (group == groups_.end()) group = groups_.emplace(group);
    if (group->index_of(task) == group->buffers.size())
      group->buffers.push_back(task.piece->stored.buffer);
    group->tasks.push_back(task);
  }

  void finish() {
    for (const Group& group : groups_) {
      const Task& first = group.tasks.front();
      if (is_tiled()) {
        tiled(group);
      } else {
        first.by_input() ? sparse(group) : narrow(group);
      }
    }
  }

 private:
  [[nodiscard]] bool is_tiled() const { return rows_ > kFewRows; }

  [[nodiscard]] bool joins(const Task& task, const Group& group) const {
    const Task& first = group.tasks.front();
    const auto together = [&](BufferId MatMul::* operand) {
      return at_[task.product->*operand].buffer.buffer ==
             at_[first.product->*operand].buffer.buffer;
    };
    return !task.by_input() && !first.by_input() && task.spec->encoding == first.spec->encoding &&
           together(&MatMul::in) && together(&MatMul::out) && group.tasks.size() < kMostProducts &&
           group.index_of(task) < (is_tiled() ? 1 : kMostWeightBuffers);
  }

  /// A software GPU gets few variants of a kernel, and of those for packed weights only one.
  [[nodiscard]] bool is_frugal(const Group& group) const {
    return context_.is_software() && is_quantised(group.tasks.front().spec->encoding);
  }

  /// The rows that a workgroup takes.
  [[nodiscard]] int rows_at_once(const Group& group) const {
    if (context_.is_software()) return rows_ == 1 && !is_frugal(group) ? 1 : kRowsAtOnce;
    return rows_ <= 2 ? rows_ : kRowsAtOnce;
  }

  /// Starts a call of a kernel that includes product.wgsl, and gives each workgroup `outputs`.
  Call& start(std::string_view kernel, int threads, const Group& group, int outputs) {
    std::array<ProductLayout, kMostProducts> layouts;
    std::uint32_t next_group = 0;
    for (std::size_t n = 0; n < group.tasks.size(); ++n) {
      const Task& task = group.tasks[n];
      const Rows& in = at_[task.product->in];
      const Rows& out = at_[task.product->out];
      const int first_output = task.piece->first_row + task.piece->first_column;
      const auto quads = [](std::uint64_t bytes) {
        return static_cast<std::uint32_t>(bytes / kQuadBytes);
      };
      layouts[n] = {.matrix = {task.spec->encoding, *task.piece},
                    .buffer = static_cast<std::uint32_t>(group.index_of(task)),
                    .source = quads(in.offset),
                    .source_stride = quads(in.stride),
                    .result = quads(out.offset + first_output * sizeof(float)),
                    .result_stride = quads(out.stride),
                    .outputs = static_cast<std::uint32_t>(task.outputs()),
                    .activation = static_cast<std::uint32_t>(task.product->activation),
                    .accumulate = static_cast<std::uint32_t>(task.product->accumulate),
                    .first_group = next_group};
      next_group += ceil_div(task.outputs(), outputs);
    }
    const MatMul& first = *group.tasks.front().product;
    return calls_.emplace_back(at_.call(kernel, threads, first.in))
        .set_block("products", "array<Product, 8>", std::as_bytes(std::span(layouts)))
        .writes("result", {at_[first.out].buffer}, kQuad);
  }

  void bind_operands(Call& call, const Group& group) const {
    const Task& first = group.tasks.front();
    call.reads("source", {at_[first.product->in].buffer}, kQuad);
    bind_weights(call, first.spec->encoding, group.buffers);
  }

  [[nodiscard]] int narrow_threads(const Group& group, int rows) const {
    if (context_.is_software()) return 16;
    unsigned inputs = 0;
    for (const Task& task : group.tasks) inputs = std::max<unsigned>(inputs, task.inputs());
    // Each thread's sums must be added to the others', which one with few inputs does not repay.
    const int most = rows == 1 && context_.features().subgroups ? 128 : 64;
    return std::clamp(static_cast<int>(std::bit_floor(inputs / 16)), 32, most);
  }

  void narrow(const Group& group) {
    const int rows = rows_at_once(group);
    // More outputs share a read of the rows; fewer keep more workgroups in flight.
    const int quads = rows == 1 || context_.is_software() ? 1 : 2;
    Call& call = start("narrow", narrow_threads(group, rows), group, 4 * quads)
                     .define("ROWS", rows)
                     .define("QUADS", quads)
                     .define("OUTPUTS_AT_ONCE", 4 * quads)
                     .grid(ceil_div(rows_, rows), group.blocks(4 * quads));
    bind_operands(call, group);
  }

  void tiled(const Group& group) {
    const Task& first = group.tasks.front();
    const bool half = context_.features().f16 && first.spec->encoding == Encoding::F16;
    // Large tiles read half as much, but there must be room, and enough of them to fill the device.
    const int wanted = context_.kind() == DeviceKind::DiscreteGpu ? 96 : 1;
    const bool large = rows_ >= 128 && !is_frugal(group) &&
                       (half || context_.limits().workgroup_bytes >= kLargeTileBytes) &&
                       ceil_div(rows_, 128) * group.blocks(128) >= wanted;
    const int size = large ? 128 : 64;
    Call& call = start("tiled", 256, group, size)
                     .define("LINES", size / 16)
                     .define("QUADS", size / 64)
                     .define("F16", static_cast<int>(half))
                     .define("BY_INPUT", static_cast<int>(first.by_input()))
                     .grid(ceil_div(rows_, size), group.blocks(size));
    bind_operands(call, group);
  }

  void sparse(const Group& group) {
    constexpr int kThreads = 64;
    const Task& task = group.tasks.front();
    const bool software = context_.is_software();
    const int rows = rows_at_once(group);
    const int share = software ? 2 : 4;
    const int slices = ceil_div(task.inputs(), share * kThreads);
    const std::uint64_t stride = stride_of(task.outputs());
    context_.grow(at_.scratch, stride * slices * round_up(rows_, rows), "partial sums");
    const Rows partial{at_.scratch, 0, stride};

    Call& call = calls_.emplace_back(at_.call("sparse", kThreads, task.product->in))
                     .define("ROWS", rows)
                     .define("SHARE", share)
                     .define("BATCH", software ? 2 : 8)
                     .set("slices", slices)
                     .reads("source", at_[task.product->in], kFloat)
                     .writes("partial", partial, kQuad)
                     .grid(ceil_div(rows_, rows), ceil_div(task.outputs(), 8 * kThreads), slices);
    bind_piece(call, task.spec->encoding, *task.piece);
    start("gather", software ? 16 : 256, group, 1)
        .set("slices", slices)
        .reads("partial", partial, kQuad)
        .grid(ceil_div(task.outputs(), 32), rows_);
  }

  const Bindings& at_;
  const Context& context_;
  int rows_;
  std::vector<Call>& calls_;
  std::vector<Group> groups_;
};

}  // namespace

void record_products(const Bindings& bindings, std::span<const MatMul> products,
                     std::vector<Call>& calls) {
  if (products.empty() || bindings.rows(products.front().in) == 0) return;
  ProductRecorder recorder(bindings, bindings.rows(products.front().in), calls);
  for (const MatMul& product : products) {
    const DeviceWeight& matrix = bindings[product.matrix];
    for (const Piece& piece : matrix.pieces()) recorder.add({&product, &matrix.spec(), &piece});
  }
  recorder.finish();
}

}  // namespace godwit::webgpu
