#include "model/lora.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "model/definition.hpp"
#include "model/lora_blend.hpp"
#include "model/lora_merge.hpp"

namespace godwit {
namespace {

/// RWKV-5's and -6's decay and bonus are [H, N], but web-rwkv treats them as vectors. It does not
/// treat `r_k` so.
bool is_decay_or_bonus(std::string_view name) {
  return name.ends_with(".time_decay") || name.ends_with(".time_faaaa") ||
         name.ends_with(".time_first");
}

bool is_vector(std::string_view name, const Shape& shape) {
  if (name.ends_with(".r_k")) return false;
  return is_decay_or_bonus(name) ||
         std::ranges::count_if(shape, [](std::int64_t size) { return size != 1; }) <= 1;
}

/// Some checkpoints have these and some do not.
bool is_unused(std::string_view name) {
  return name == "blocks.0.att.v0" || name == "blocks.0.att.v1" || name == "blocks.0.att.v2";
}

/// Takes the top left block of a matrix, which may be all of it, and gives that block merged.
using Merge = std::function<TensorView(const TensorView& base)>;

class Merger {
 public:
  Merger(const Checkpoint& model, const LoraFiles& files, const LoraBlend& blend, int threads)
      : model_(model),
        info_(define_model(model).info),
        adapter_(read_adapter(files, info_.version)),
        file_name_(adapter_.file->source->name()),
        rule_of_(compile_blend(blend)),
        threads_(threads),
        tensors_(model.tensors()),
        report_{adapter_.method} {}

  Checkpoint merge(LoraReport* report) && {
    check_is_lora();
    // If the file has both a whole matrix and factors for it, their product is added to that
    // matrix.
    for (const auto& [name, whole] : adapter_.wholes) add_whole(name, whole);
    for (const auto& [name, update] : adapter_.updates) check_shapes(name, update);
    if (adapter_.method == "LoRA" && looks_like_pissa()) refuse_pissa_without_start(file_name_);
    for (const auto& [name, update] : adapter_.updates) add_update(name, update);
    if (!selected_) {
      fail(ErrorCode::InvalidArgument,
           "{} matches no tensor of {} that its blend selects. Check the blend's patterns.",
           file_name_, model_.name());
    }
    if (report != nullptr) *report = std::move(report_);
    return model_.adapted(std::move(tensors_));
  }

 private:
  void check_is_lora() const {
    const auto is_known = [&](const auto& entry) { return model_.has(entry.first); };
    if (std::ranges::none_of(adapter_.wholes, is_known) &&
        std::ranges::none_of(adapter_.updates, is_known)) {
      const auto& stored = adapter_.file->tensors;
      const std::string first = stored.empty() ? "" : stored.begin()->first;
      fail(ErrorCode::InvalidArgument, "{} matches no tensor of {}: it holds {}. {}", file_name_,
           model_.name(), first.empty() ? "none" : "such names as " + quote(first),
           first.find("state") != std::string::npos
               ? "It looks like a state; give it with --state."
               : "Use a LoRA with names such as blocks.0.att.key.lora_A.");
    }
    const auto is_covered = [&](const auto& entry) {
      return !entry.first.ends_with(".weight") || adapter_.wholes.contains(entry.first);
    };
    if (adapter_.updates.empty() && std::ranges::all_of(model_.tensors(), is_covered)) {
      fail(ErrorCode::InvalidArgument, "{} is a whole model, not a LoRA. Give it with --model.",
           file_name_);
    }
  }

  /// PiSSA's files use a LoRA's names. But PiSSA's factors start as the largest singular vectors of
  /// the matrix, so the matrix contains their product with a coefficient near 1, and a LoRA's with
  /// one near 0. This regresses the first rows of the matrices on the first rows of the products.
  [[nodiscard]] bool looks_like_pissa() const {
    constexpr std::int64_t kRows = 4;
    double shared = 0;
    double products = 0;
    double matrices = 0;
    double count = 0;
    for (const auto& [name, update] : adapter_.updates) {
      const Checkpoint::Tensor& base = model_.at(name);
      const TensorView rows = base.corner(kRows, base.shape[1]);
      const TensorView zeros{DType::F32, rows.shape, {0, 0}, Bytes::own(std::vector<float>(1))};
      const std::vector<float> w = rows.to_floats();
      const std::vector<float> p =
          add_product(zeros, 1, update.up.corner(kRows, update.up.shape[1]), *update.down, 1)
              .to_floats();
      shared += std::inner_product(p.begin(), p.end(), w.begin(), 0.0);
      products += std::inner_product(p.begin(), p.end(), p.begin(), 0.0);
      matrices += std::inner_product(w.begin(), w.end(), w.begin(), 0.0);
      count += static_cast<double>(w.size());
    }
    const double by_chance = std::sqrt(products * matrices / count);
    return shared > 0.7 * products && shared < 1.3 * products && shared > 6 * by_chance;
  }

  [[noreturn]] void refuse(const std::string& reason) const {
    fail(ErrorCode::InvalidArgument,
         "{} is not a LoRA for {}: {}. Use it with the model that it was trained on.", file_name_,
         model_.name(), reason);
  }

  Checkpoint::Tensor& base_of(const std::string& name) {
    const auto found = tensors_.find(name);
    if (found == tensors_.end()) {
      refuse(fmt::format("it changes {}, which that RWKV-{} of {} layers lacks", quote(name),
                         info_.version, info_.layers));
    }
    return found->second;
  }

  /// The blend's alpha for a tensor: 0 leaves it alone, and nothing means the adapter's own.
  std::optional<float> select(const std::string& name) {
    if (adapter_.web_rwkv && (name == "emb.weight" || name == "head.weight")) {
      report_.ignored.push_back(name);
      return 0.0F;
    }
    const std::optional<LoraBlend::Rule> rule = rule_of_(name);
    selected_ = selected_ || rule;
    return rule ? rule->alpha : 0.0F;
  }

  void change(Checkpoint::Tensor& tensor, const Merge& merge) {
    if (tensor.quantised) ++report_.dequantised;
    const auto base = std::make_shared<const Checkpoint::Tensor>(std::move(tensor));
    tensor = {.shape = base->shape,
              .open = [base, merge] { return merge(base->open()); },
              .bits = base->bits,
              .open_into = [base, merge](ReadBuffer& buffer) { return merge(base->read(buffer)); },
              // DoRA needs whole rows.
              .open_corner =
                  [base, merge, whole_rows = adapter_.method == "DoRA"](std::int64_t rows,
                                                                        std::int64_t columns) {
                    return merge(base->corner(rows, whole_rows ? base->shape[1] : columns))
                        .corner(rows, columns);
                  }};
  }

  void check_shapes(const std::string& name, const Adapter::Update& update) {
    const Shape& shape = base_of(name).shape;
    Shape product{update.up.shape[0], update.down ? update.down->shape[1] : 0};
    if (shape.size() == 2 && !update.down) {
      if (update.tiled && shape[0] % product[0] == 0) product[0] = shape[0];
      product[1] = std::max(shape[1], update.up.shape[1]);
    }
    if (product != shape) {
      refuse(fmt::format("its factors for {} make {}, but the model's matrix is {}", name,
                         to_string(product), to_string(shape)));
    }
    if (update.magnitudes && element_count(update.magnitudes->shape) != shape[0]) {
      refuse(fmt::format("its magnitudes for {} have the shape {}, but the matrix has {} rows",
                         name, to_string(update.magnitudes->shape), shape[0]));
    }
  }

  void add_update(const std::string& name, const Adapter::Update& update) {
    std::optional<float> alpha = select(name);
    if (!alpha && !update.alpha) {
      fail(ErrorCode::InvalidArgument,
           "the alpha of the LoRA {0} is unknown: {1}. Give the lora_alpha that it was trained "
           "with, as in -l {0}:32. If it was trained with PiSSA, put init_pissa.pth beside it.",
           file_name_, adapter_.alpha_source);
    }
    if (!alpha) {
      alpha = update.alpha;
      report_.alpha_source = adapter_.alpha_source;
    }
    const float factor = *alpha / update.divisor;
    if (factor == 0) return;
    ++report_.pairs;
    report_.factors.insert(factor);
    change(base_of(name), [update, factor, threads = threads_](const TensorView& base) {
      const std::int64_t rows = base.shape[0];
      const std::int64_t columns = base.shape[1];
      const std::int64_t rank = update.up.shape[1];
      const TensorView up =
          update.tiled ? repeat_rows(update.up, rows) : update.up.corner(rows, rank);
      const TensorView down = update.down
                                  ? update.down->corner(rank, columns)
                                  : repeat_rows(identity_matrix(rank), columns).transposed();
      const TensorView sum = add_product(base, factor, up, down, threads);
      return update.magnitudes ? with_row_lengths(sum, *update.magnitudes) : sum;
    });
  }

  /// Files of one RWKV-5 model differ in whether they repeat these over a head's channels.
  void match_heads(Checkpoint::Tensor& base, TensorView& own) const {
    const std::int64_t size = info_.head_size;
    const std::int64_t base_count = element_count(base.shape);
    if (base_count == element_count(own.shape) * size) {
      own = repeat_for_channels(own, size);
    } else if (base_count * size == element_count(own.shape)) {
      base = {{base_count, size},
              [open = base.open, size] { return repeat_for_channels(open(), size); }};
    }
  }

  void add_whole(const std::string& name, const Adapter::Whole& whole) {
    if (is_unused(name)) return;
    Checkpoint::Tensor& base = base_of(name);
    TensorView own = adapter_.read(whole);
    if (info_.version == 5 && is_decay_or_bonus(name)) match_heads(base, own);
    const bool vector = is_vector(name, base.shape);
    if (vector ? element_count(own.shape) != element_count(base.shape) : own.shape != base.shape) {
      refuse(fmt::format("its {} has the shape {}, but the model's has {}", name,
                         to_string(own.shape), to_string(base.shape)));
    }
    const float alpha = select(name).value_or(1);
    if (alpha == 0) return;
    ++report_.whole;
    if (vector) {
      base = {base.shape, [open = base.open, alpha, own] {
                return weighted_sum(1 - alpha, open(), alpha, own);
              }};
      return;
    }
    // A matrix is read again when it is loaded, since the file may hold every matrix.
    const Adapter file{adapter_.file};
    change(base, [file, whole, alpha, adds = adapter_.web_rwkv](const TensorView& block) {
      TensorView values = file.read(whole);
      if (block.shape != values.shape) values = values.corner(block.shape[0], block.shape[1]);
      return adds ? weighted_sum(1, block, alpha, values) : values;
    });
  }

  const Checkpoint& model_;
  ModelInfo info_;
  Adapter adapter_;
  std::string file_name_;
  RuleOf rule_of_;
  int threads_;
  Checkpoint::Tensors tensors_;
  LoraReport report_;
  bool selected_ = false;
};

}  // namespace

Checkpoint apply_lora(const Checkpoint& model, const LoraFiles& lora, const LoraBlend& blend,
                      int threads, LoraReport* report) {
  return Merger(model, lora, blend, threads).merge(report);
}

}  // namespace godwit
