#include "model/random_checkpoint.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include <fmt/core.h>

#include "base/host_memory.hpp"
#include "base/integer.hpp"
#include "base/random.hpp"
#include "base/thread_pool.hpp"
#include "graph/quantise.hpp"
#include "model/embedder.hpp"

namespace godwit {
namespace {

constexpr ModelInfo released(int layers, int width, ModelInfo::Ranks ranks) {
  return {7, 65536, layers, width, 64, 4 * width, ranks};
}

constexpr ModelInfo released_v6(int layers, int width, int shift_rank) {
  return {
      6, 65536, layers, width, 64, width / 2 * 7, {.decay = 2 * shift_rank, .shift = shift_rank}};
}

constexpr ModelInfo with_embedding_heads(ModelInfo info) {
  info.embedder = true;
  info.reranker_layers = info.layers;
  return info;
}

// The densities at 1.5B and 7.2B are those that rwkv-sglang published for real prompts; the other
// sizes assume the one at 1.5B.
constexpr std::array kShapes{
    ModelShape{"0.1b", released(12, 768, {64, 64, 32, 128}), 0.14},
    ModelShape{"0.4b", released(24, 1024, {64, 64, 32, 128}), 0.14},
    ModelShape{"1.5b", released(24, 2048, {96, 96, 64, 256}), 0.14},
    ModelShape{"2.9b", released(32, 2560, {96, 96, 64, 320}), 0.14},
    ModelShape{"7.2b", released(32, 4096, {128, 128, 96, 480}), 0.10},
    ModelShape{"13.3b", released(61, 4096, {192, 192, 128, 384}), 0.10},
    ModelShape{"v6-1.6b", released_v6(24, 2048, 32), 0.14},
    ModelShape{"v6-7.6b", released_v6(32, 4096, 64), 0.10},
    ModelShape{"7a-0.1b", released(12, 768, {64, 64, 32, 128, 0, 32}), 0.14},
    ModelShape{"emb-0.1b", with_embedding_heads(released(12, 768, {64, 64, 32, 128})), 0.14},
};

/// This many channels of each feed-forward input are pinned to 1. The matching columns of the up
/// matrix then act as a negative bias, which sets the density.
constexpr int kBiasChannels = 64;

double normal_quantile(double probability) {
  double low = -8;
  double high = 8;
  for (int i = 0; i < 40; ++i) {
    const double middle = (low + high) / 2;
    (std::erfc(-middle / std::numbers::sqrt2) / 2 < probability ? low : high) = middle;
  }
  return low;
}

/// A distribution is stored as this many equally likely values, so that sampling is one look-up.
constexpr int kLevels = 4096;
using Levels = std::array<BFloat16, kLevels>;

Levels uniform(double low, double high) {
  Levels levels{};
  for (int i = 0; i < kLevels; ++i) {
    levels[i] = to_bfloat16(static_cast<float>(low + (high - low) * (i + 0.5) / kLevels));
  }
  return levels;
}

Levels constant(double value) { return uniform(value, value); }

Levels normal(double deviation) {
  static const auto quantiles = [] {
    std::array<double, kLevels> values{};
    for (int i = 0; i < kLevels; ++i) values[i] = normal_quantile((i + 0.5) / kLevels);
    return values;
  }();
  Levels levels{};
  for (int i = 0; i < kLevels; ++i)
    levels[i] = to_bfloat16(static_cast<float>(quantiles[i] * deviation));
  return levels;
}

struct Recipe {
  Shape shape;
  Levels levels;
  std::optional<float> pinned;  ///< The value of the first kBiasChannels columns.
  std::uint64_t seed = 0;
};

void make_row(const Recipe& recipe, std::int64_t row, BFloat16* out) {
  Random random(Random(recipe.seed << 32 | static_cast<std::uint64_t>(row)).next());
  std::uint64_t bits = 0;
  for (std::int64_t column = 0; column < recipe.shape.back(); ++column, bits /= kLevels) {
    if (column % 4 == 0) bits = random.next();
    out[column] = recipe.levels[bits % kLevels];
  }
  if (recipe.pinned) std::fill_n(out, kBiasChannels, to_bfloat16(*recipe.pinned));
}

/// llama.cpp quantises every large matrix of an RWKV alike, but for the head, which has at least
/// six bits. The low-rank factors stay in 16 bits.
Checkpoint::Quantised as_in_gguf(const Recipe& recipe, Encoding layers, bool is_head) {
  const Encoding encoding = is_head && layers != Encoding::Int8 ? Encoding::Q6_K : layers;
  const auto read = [recipe, encoding](std::int64_t first_row, std::span<std::byte> rows) {
    std::vector<BFloat16> narrow(recipe.shape.back());
    std::vector<float> values(narrow.size());
    const std::int64_t stride = row_bytes(encoding, recipe.shape.back());
    for (std::int64_t row = 0; row < std::ssize(rows) / stride; ++row) {
      make_row(recipe, first_row + row, narrow.data());
      std::ranges::transform(narrow, values.begin(), [](BFloat16 v) { return to_float(v); });
      quantise_row(encoding, values, &rows[row * stride]);
    }
  };
  return {encoding, false, read};
}

TensorView make_tensor(const Recipe& recipe, ThreadPool& pool) {
  const std::int64_t count = element_count(recipe.shape);
  const std::int64_t columns = recipe.shape.back();
  const std::size_t size = count * sizeof(BFloat16);
  const std::shared_ptr<std::byte> memory = allocate_zeroed(size);
  // Tasks far apart in memory keep the threads from waiting for the same page fault.
  const std::int64_t rows = count / columns;
  const std::int64_t task_rows = ceil_div(rows, pool.size());
  pool.run(pool.size(), [&](std::int64_t task, int) {
    for (std::int64_t row = task * task_rows; row < std::min(rows, (task + 1) * task_rows); ++row)
      make_row(recipe, row, reinterpret_cast<BFloat16*>(memory.get()) + row * columns);
  });
  return TensorView::contiguous(DType::BF16, recipe.shape, {{memory.get(), size}, memory});
}

}  // namespace

std::span<const ModelShape> released_shapes() { return kShapes; }

Checkpoint random_checkpoint(const ModelShape& shape, int threads) {
  const ModelInfo& info = shape.info;
  const int width = info.width;
  const auto pool = std::make_shared<ThreadPool>(threads);
  Checkpoint::Tensors tensors;
  std::string prefix;

  const auto add = [&](const std::string& name, const Shape& size, const Levels& levels,
                       std::optional<float> pinned = {}) {
    const Recipe recipe{size, levels, pinned, tensors.size()};
    Checkpoint::Tensor& tensor = tensors[prefix + name];
    tensor = {size, [recipe, pool] { return make_tensor(recipe, *pool); }};
    tensor.open_corner = [recipe, pool](std::int64_t rows, std::int64_t columns) {
      Recipe top = recipe;
      top.shape[0] = std::min(rows, top.shape[0]);
      return make_tensor(top, *pool).corner(rows, columns);
    };
    if (shape.gguf && size.size() == 2 && name.ends_with(".weight")) {
      tensor.quantised = as_in_gguf(recipe, *shape.gguf, name == "head.weight");
      tensor.bits = quant_layout_of(tensor.quantised->encoding).bits;
    }
  };
  const auto add_norm = [&](const std::string& name) {
    add(name + ".weight", {width}, constant(1));
    add(name + ".bias", {width}, constant(0));
  };
  const auto add_factors = [&](const std::string& name, int rank) {
    add(name + "1", {width, rank}, normal(1 / std::sqrt(width)));
    add(name + "2", {rank, width}, normal(1 / std::sqrt(rank)));
  };
  const Levels unit_gain = normal(1 / std::sqrt(width));
  const double bias = -normal_quantile(1 - shape.density) *
                      std::sqrt(static_cast<double>(width - kBiasChannels) / width) / kBiasChannels;
  const auto add_v6 = [&] {
    for (const char s : std::string_view("xwkvrg"))
      add(fmt::format("att.time_maa_{}", s), {width}, uniform(0, 1));
    const int rank = info.ranks.shift;
    add("att.time_maa_w1", {width, std::int64_t{5} * rank}, unit_gain);
    add("att.time_maa_w2", {5, rank, width}, normal(0.1 / std::sqrt(rank)));
    add_factors("att.time_decay_w", info.ranks.decay);
    add("att.time_decay", {width}, uniform(-6, 1));
    add("att.time_faaaa", {info.heads(), info.head_size}, uniform(0, 1));
    add("att.gate.weight", {width, width}, unit_gain);
    add("ffn.time_maa_r", {width}, uniform(0, 1));
    add("ffn.receptance.weight", {width, width}, unit_gain);
  };
  const auto add_v7 = [&] {
    for (const char s : std::string_view("rwkvag"))
      add(fmt::format("att.x_{}", s), {width}, uniform(0, 1));
    add_factors("att.w", info.ranks.decay);
    add_factors("att.a", info.ranks.rate);
    add_factors("att.v", info.ranks.value);
    add_factors("att.g", info.ranks.gate);
    add("att.w0", {width}, uniform(-6, 1));
    add("att.a0", {width}, uniform(-1, 1));
    add("att.v0", {width}, uniform(-1, 1));
    add("att.k_k", {width}, uniform(0.5, 1));
    add("att.k_a", {width}, uniform(0.5, 1));
    add("att.r_k", {info.heads(), info.head_size}, normal(0.1));
  };

  add("emb.weight", {info.vocabulary, width}, normal(1));
  if (!info.embedder) add("head.weight", {info.vocabulary, width}, unit_gain);
  add_norm("blocks.0.ln0");
  add_norm("ln_out");
  const auto add_block = [&] {
    add_norm("ln1");
    add_norm("att.ln_x");
    for (const char* name : {"receptance", "key", "value"}) {
      add(fmt::format("att.{}.weight", name), {width, width}, unit_gain);
    }
    add("att.output.weight", {width, width}, normal(0.2 / std::sqrt(width)));
    info.version == 6 ? add_v6() : add_v7();

    add("ln2.weight", {width}, constant(1), 0.0F);
    add("ln2.bias", {width}, constant(0), 1.0F);
    add(info.version == 6 ? "ffn.time_maa_k" : "ffn.x_k", {width}, uniform(0, 0.02));
    add("ffn.key.weight", {info.hidden, width}, unit_gain, static_cast<float>(bias));
    add("ffn.value.weight", {width, info.hidden}, normal(0.2 / std::sqrt(info.hidden)));
    const std::int64_t rank = info.ranks.deep_embed;
    if (rank == 0) return;
    add("ffn.s_emb.weight", {info.vocabulary, rank * rank}, normal(0.7 / std::sqrt(rank)));
    add("ffn.s_emb_x.weight", {rank * rank, width}, normal(0.7 / std::sqrt(rank * width)));
    add("ffn.s1", {width, rank}, unit_gain);
    add("ffn.s2", {rank, info.hidden}, normal(0.7 / std::sqrt(rank)));
    add("ffn.s0", {info.hidden}, uniform(0, 1));
  };
  const auto add_blocks = [&](std::string_view model, int layers) {
    for (int layer = 0; layer < layers; ++layer) {
      prefix = fmt::format("{}blocks.{}.", model, layer);
      add_block();
    }
  };
  add_blocks("", info.layers);

  for (const std::string_view head : std::span(kEmbeddingHeads).first(info.embedder ? 3 : 0)) {
    prefix = head;
    for (const char* name : {"fc1.weight", "fc2.weight"}) add(name, {width, width}, unit_gain);
    add_norm("norm");
  }
  if (info.reranker_layers > 0) {
    add_blocks(kRerankerPrefix, info.reranker_layers);
    prefix = kRerankerPrefix;
    add("emb.weight", {1, width}, normal(1));
    add_norm("blocks.0.ln0");
    add_norm("ln_out");
    add("head.0.weight", {width, width}, unit_gain);
    add("head.0.bias", {width}, uniform(-1, 1));
    add("head.2.weight", {1, width}, unit_gain);
    std::vector<int> sources(info.reranker_layers);
    std::iota(sources.begin(), sources.end(), info.layers - info.reranker_layers);
    tensors[kRerankerSources] = tensor_of_sources(sources);
  }
  return {fmt::format("the random {} model", shape.name), std::move(tensors)};
}

}  // namespace godwit
