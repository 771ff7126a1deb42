#include "model/lora.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/quote.hpp"
#include "model/definition.hpp"
#include "model/lora_blend.hpp"
#include "model/lora_merge.hpp"
#include "model/name_table.hpp"

namespace godwit {
namespace {

struct Layout {
  bool web_rwkv = false;
  std::string_view down;  ///< The endings of the factors' names.
  std::string_view up;
};

constexpr Layout kTrainer{false, ".lora_A", ".lora_B"};
constexpr Layout kWebRwkv{true, ".lora.0", ".lora.1"};

/// The factors' names tell; a file without any is in the layout that is usual for its container.
const Layout& layout_of(const TensorFile& file) {
  for (const auto& [name, entry] : file.tensors) {
    for (const Layout* layout : {&kTrainer, &kWebRwkv}) {
      if (name.ends_with(layout->down) || name.ends_with(layout->up)) return *layout;
    }
  }
  return file.container == Container::Pth ? kTrainer : kWebRwkv;
}

/// RWKV-5's and -6's decay and bonus are [H, N], but are vectors to web-rwkv; `r_k` is not.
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

class Merger {
 public:
  Merger(const Checkpoint& model, const TensorFile& file, const LoraBlend& blend, int threads)
      : model_(model),
        info_(define_model(model).info),
        file_(file),
        layout_(layout_of(file)),
        alpha_of_(compile_blend(blend)),
        threads_(threads),
        tensors_(model.tensors()) {}

  Checkpoint merge(LoraReport* report) && {
    check_is_lora();
    // A matrix that comes both whole and with factors gets their product on top.
    for (const auto& [name, entry] : file_.tensors) {
      if (!stem_of(name)) add_whole(name);
    }
    std::set<std::string> stems;
    for (const auto& [name, entry] : file_.tensors) {
      if (const auto stem = stem_of(name); stem && stems.insert(*stem).second) add_pair(*stem);
    }
    if (!selected_) {
      fail(ErrorCode::InvalidArgument,
           "{} matches no tensor of {} that its blend selects. Check the blend's patterns.",
           file_.source->name(), model_.name());
    }
    if (report != nullptr) *report = std::move(report_);
    return {model_.name(), std::move(tensors_)};
  }

 private:
  /// "blocks.0.att.key" for either factor of that matrix.
  [[nodiscard]] std::optional<std::string> stem_of(const std::string& name) const {
    for (const std::string_view ending : {layout_.down, layout_.up}) {
      if (name.ends_with(ending)) return name.substr(0, name.size() - ending.size());
    }
    return std::nullopt;
  }

  [[nodiscard]] Renamed target_of(const std::string& name) const {
    if (const auto stem = stem_of(name)) return {*stem + ".weight"};
    if (!layout_.web_rwkv) return {name};
    return st_names(info_.version).to_official(name).value_or(Renamed{name});
  }

  void check_is_lora() const {
    const auto is_known = [&](const auto& entry) {
      return model_.has(target_of(entry.first).name);
    };
    if (std::ranges::none_of(file_.tensors, is_known)) {
      const std::string first = file_.tensors.empty() ? "" : file_.tensors.begin()->first;
      fail(ErrorCode::InvalidArgument, "{} matches no tensor of {}: it holds {}. {}",
           file_.source->name(), model_.name(),
           first.empty() ? "none" : "such names as " + quote(first),
           first.find("state") != std::string::npos
               ? "It looks like a state; give it with --state."
               : "Use a LoRA with names such as blocks.0.att.key.lora_A.");
    }
    const auto is_factor = [&](const auto& entry) { return stem_of(entry.first).has_value(); };
    const auto is_covered = [&](const auto& entry) {
      return !entry.first.ends_with(".weight") || file_.tensors.contains(entry.first);
    };
    if (std::ranges::none_of(file_.tensors, is_factor) &&
        std::ranges::all_of(model_.tensors(), is_covered)) {
      fail(ErrorCode::InvalidArgument, "{} is a whole model, not a LoRA. Give it with --model.",
           file_.source->name());
    }
  }

  [[noreturn]] void refuse(const std::string& reason) const {
    fail(ErrorCode::InvalidArgument,
         "{} is not a LoRA for {}: {}. Use it with the model that it was trained on.",
         file_.source->name(), model_.name(), reason);
  }

  [[nodiscard]] TensorView read(const std::string& name, bool transposed = false) const {
    const TensorView view = file_.view(name);
    const std::vector<float> values = view.to_floats();
    if (is_integer(view.dtype) ||
        !std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      fail(ErrorCode::BadFormat, "{} is damaged: {} holds {}. Export or train it again.",
           file_.source->name(), quote(name),
           is_integer(view.dtype) ? "integers" : "NaN or infinity");
    }
    return transposed && view.shape.size() >= 2 ? view.transposed() : view;
  }

  Checkpoint::Tensor& base_of(const std::string& name) {
    const auto found = tensors_.find(name);
    if (found == tensors_.end()) {
      refuse(fmt::format("it changes {}, which that RWKV-{} of {} layers lacks", quote(name),
                         info_.version, info_.layers));
    }
    return found->second;
  }

  /// 0 leaves the tensor alone.
  float select(const std::string& name) {
    if (layout_.web_rwkv && (name == "emb.weight" || name == "head.weight")) {
      report_.ignored.push_back(name);
      return 0;
    }
    const std::optional<float> alpha = alpha_of_(name);
    selected_ = selected_ || alpha;
    return alpha.value_or(0);
  }

  void change(Checkpoint::Tensor& tensor, std::function<TensorView()> open) {
    if (tensor.packed) ++report_.unpacked;
    tensor.packed.reset();
    tensor.open = std::move(open);
  }

  void add_pair(const std::string& stem) {
    const std::string name = stem + ".weight";
    Checkpoint::Tensor& base = base_of(name);
    const TensorView down = read(stem + std::string(layout_.down), layout_.web_rwkv);
    const TensorView up = read(stem + std::string(layout_.up));
    if (down.shape.size() != 2 || up.shape.size() != 2 || down.shape[0] != up.shape[1] ||
        down.shape[0] == 0) {
      fail(ErrorCode::BadFormat,
           "{}: the factors of {} should be [out, rank] and [rank, in], but are {} and {}. "
           "Export the LoRA again.",
           file_.source->name(), name, to_string(up.shape), to_string(down.shape));
    }
    if (const Shape product{up.shape[0], down.shape[1]}; product != base.shape) {
      refuse(fmt::format("its factors for {} make {}, but the model's matrix is {}", name,
                         to_string(product), to_string(base.shape)));
    }
    const float factor = select(name) / static_cast<float>(down.shape[0]);
    if (factor == 0) return;
    ++report_.pairs;
    report_.factors.insert(factor);
    change(base, [open = base.open, factor, up, down, threads = threads_] {
      return add_product(open(), factor, up, down, threads);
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

  void add_whole(const std::string& stored) {
    const auto [name, transposed] = target_of(stored);
    if (is_unused(name)) return;
    Checkpoint::Tensor& base = base_of(name);
    TensorView own = read(stored, transposed);
    if (info_.version == 5 && is_decay_or_bonus(name)) match_heads(base, own);
    const bool vector = is_vector(name, base.shape);
    if (vector ? element_count(own.shape) != element_count(base.shape) : own.shape != base.shape) {
      refuse(fmt::format("its {} has the shape {}, but the model's has {}", name,
                         to_string(own.shape), to_string(base.shape)));
    }
    const float alpha = select(name);
    if (alpha == 0) return;
    ++report_.whole;
    if (!vector && !layout_.web_rwkv) return change(base, [own] { return TensorView(own); });
    change(base, [open = base.open, kept = vector ? 1 - alpha : 1, alpha, own] {
      return weighted_sum(kept, open(), alpha, own);
    });
  }

  const Checkpoint& model_;
  ModelInfo info_;
  const TensorFile& file_;
  const Layout& layout_;
  AlphaOf alpha_of_;
  int threads_;
  Checkpoint::Tensors tensors_;
  LoraReport report_;
  bool selected_ = false;
};

}  // namespace

Checkpoint apply_lora(const Checkpoint& model, const TensorFile& lora, const LoraBlend& blend,
                      int threads, LoraReport* report) {
  return Merger(model, lora, blend, threads).merge(report);
}

}  // namespace godwit
