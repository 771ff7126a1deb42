#include "backend/webgpu/products.hpp"

#include <algorithm>
#include <bit>

namespace godwit::webgpu {
namespace {

constexpr std::size_t kMostProducts = 8;
constexpr std::size_t kMostWeightBuffers = 5;
constexpr int kMostNarrowRows = 48;
constexpr int kMostSparseRows = 32;

/// As Product in shaders/product.wgsl.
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
  const Product* product;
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
      if (is_tiled(first)) {
        tiled(group);
      } else {
        first.by_input() ? sparse(group) : narrow(group);
      }
    }
  }

 private:
  [[nodiscard]] bool is_tiled(const Task& task) const {
    return rows_ > (task.by_input() ? kMostSparseRows : kMostNarrowRows);
  }

  [[nodiscard]] bool joins(const Task& task, const Group& group) const {
    const Task& first = group.tasks.front();
    const auto together = [&](BufferId Product::* operand) {
      return at_[task.product->*operand].buffer.buffer ==
             at_[first.product->*operand].buffer.buffer;
    };
    return !task.by_input() && !first.by_input() && task.spec->encoding == first.spec->encoding &&
           together(&Product::in) && together(&Product::out) &&
           group.tasks.size() < kMostProducts &&
           group.index_of(task) < (is_tiled(task) ? 1 : kMostWeightBuffers);
  }

  /// A software GPU gets few variants of a kernel, and of those for packed weights only one.
  [[nodiscard]] bool is_frugal(const Group& group) const {
    return context_.is_software() && is_packed(group.tasks.front().spec->encoding);
  }

  /// The rows that a workgroup takes.
  [[nodiscard]] int rows_at_once(const Group& group, int most) const {
    if (context_.is_software()) return rows_ == 1 && !is_frugal(group) ? 1 : 4;
    return std::min(most, static_cast<int>(std::bit_ceil(static_cast<unsigned>(rows_))));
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
    const Product& first = *group.tasks.front().product;
    return calls_.emplace_back(at_.call(kernel, threads, first.in))
        .set_block("products", "array<Product, 8>", std::as_bytes(std::span(layouts)))
        .writes("result", {at_[first.out].buffer}, kQuad);
  }

  void bind_operands(Call& call, const Group& group) const {
    const Task& first = group.tasks.front();
    call.reads("source", {at_[first.product->in].buffer}, kQuad);
    bind_weights(call, first.spec->encoding, group.buffers);
  }

  void narrow(const Group& group) {
    const int rows = rows_at_once(group, kRowsAtOnce);
    int inputs = 0;
    for (const Task& task : group.tasks) inputs = std::max(inputs, task.inputs());
    // Each thread's sums must be added to the others', which a thread with few inputs cannot repay.
    const int most = rows == 1 ? 128 : 64;
    const int wanted = static_cast<int>(std::bit_floor(static_cast<unsigned>(inputs / 16)));
    int threads = std::clamp(wanted, 32, most);
    if (!context_.features().subgroups) threads = std::min({threads, 64, 256 / rows});
    if (context_.is_software()) threads = 16;
    const int quads = context_.is_software() ? 1 : (rows == 1 ? 2 : 2);
    Call& call = start("narrow", threads, group, 4 * quads)
                     .define("ROWS", rows)
                     .define("QUADS", quads)
                     .define("OUTPUTS_AT_ONCE", 4 * quads)
                     .grid(ceil_div(rows_, rows), group.blocks(4 * quads));
    bind_operands(call, group);
  }

  void tiled(const Group& group) {
    const Task& first = group.tasks.front();
    const bool half = context_.features().f16 && first.spec->encoding == Encoding::F16;
    const auto stage_bytes = [&](int lines) { return 4 * (16 * lines + 2) * (half ? 24 : 32); };
    const int room = context_.limits().workgroup_bytes - 64;
    // Large tiles read half as much, but there must be enough of them to fill the device.
    const int wanted = context_.kind() == DeviceKind::DiscreteGpu ? 96 : 1;
    const bool large = rows_ >= 128 && !is_frugal(group) && stage_bytes(8) <= room &&
                       ceil_div(rows_, 128) * group.blocks(128) >= wanted;
    const int lines = large ? 8 : 4;
    Call& call = start("tiled", 256, group, 16 * lines)
                     .define("LINES", lines)
                     .define("QUADS", lines / 4)
                     .define("STAGES", 2 * stage_bytes(lines) <= room ? 2 : 1)
                     .define("F16", static_cast<int>(half))
                     .define("BY_INPUT", static_cast<int>(first.by_input()))
                     .grid(ceil_div(rows_, 16 * lines), group.blocks(16 * lines));
    bind_operands(call, group);
  }

  void sparse(const Group& group) {
    constexpr int kThreads = 64;
    const Task& task = group.tasks.front();
    const int rows = rows_at_once(group, kRowsAtOnce);
    const int share = context_.is_software() ? 2 : (rows_ == 1 ? 2 : 4);
    const int slices = ceil_div(task.inputs(), share * kThreads);
    const std::uint64_t stride = stride_of(task.outputs());
    context_.grow(at_.scratch, stride * slices * round_up(rows_, rows), "partial sums");
    const Rows partial{at_.scratch, 0, stride};

    Call& call = calls_.emplace_back(at_.call("sparse", kThreads, task.product->in))
                     .define("ROWS", rows)
                     .define("SHARE", share)
                     .define("BATCH", context_.is_software() ? 2 : 8)
                     .set("slices", slices)
                     .reads("source", at_[task.product->in], kFloat)
                     .writes("partial", partial, kQuad)
                     .grid(ceil_div(rows_, rows), ceil_div(task.outputs(), 8 * kThreads), slices);
    bind_piece(call, task.spec->encoding, *task.piece);
    start("gather", context_.is_software() ? 32 : 256, group, 1)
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

void record_products(const Bindings& bindings, std::span<const Product> products,
                     std::vector<Call>& calls) {
  if (products.empty() || bindings.rows(products.front().in) == 0) return;
  ProductRecorder recorder(bindings, bindings.rows(products.front().in), calls);
  for (const Product& product : products) {
    const DeviceWeight& matrix = bindings[product.matrix];
    for (const Piece& piece : matrix.pieces()) recorder.add({&product, &matrix.spec(), &piece});
  }
  recorder.finish();
}

}  // namespace godwit::webgpu
