#include "model/unwrap.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include <fmt/format.h>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/quote.hpp"
#include "model/embedder.hpp"

namespace godwit {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

/// The text that a layout's names have before and after a layer's number. Several layouts share
/// some parts, such as norms, so the first mark in this list that a network has decides.
struct LayoutMark {
  std::string_view list;
  std::string_view part;
  Layout layout;
};

constexpr auto kLayoutMarks = std::to_array<LayoutMark>({
    {"blocks.", ".attention.", Layout::Transformers},
    {"blocks.", ".feed_forward.", Layout::Transformers},
    {"blocks.", ".att.", Layout::Official},
    {"blocks.", ".ffn.", Layout::Official},
    {"blocks.", ".ln", Layout::Official},
    {"layers.", ".linear_attn.", Layout::RwkvRs},
    {"layers.", ".mlp.key.", Layout::RwkvRs},
    {"layers.", ".mlp.value.", Layout::RwkvRs},
    {"layers.", ".attn.", Layout::Fla},
    {"layers.", ".ffn.", Layout::Fla},
});

/// How the names of a network start, in any layout. Some variants of RWKV-4 have `head_q`, `head_k`
/// or `pos_emb`, which change the answer and so must not be dropped.
constexpr auto kNetworkParts = std::to_array<std::string_view>(
    {"blocks.", "layers.", "emb.", "embeddings.", "embed_tokens.", "embedding_norm.", "ln_out.",
     "norm.", "head.", "lm_head.", "head_q.", "head_k.", "pos_emb"});

/// Hugging Face keeps the head beside the network, not within it.
constexpr auto kHeads = std::to_array<std::string_view>({"head.", "lm_head."});

bool starts_with_any(std::string_view name, std::span<const std::string_view> starts) {
  return std::ranges::any_of(starts,
                             [&](std::string_view start) { return name.starts_with(start); });
}

/// Removes what torch.compile, FSDP, PEFT and the pickle of a whole module put within names.
std::string without_wrappers(std::string_view name) {
  constexpr auto kWrappers = std::to_array<std::string_view>(
      {"_orig_mod.", "_checkpoint_wrapped_module.", "_fsdp_wrapped_module.", "base_layer.",
       "_modules.", "_parameters.", "_buffers."});
  std::string plain;
  for (std::size_t dot = 0; (dot = name.find('.')) != kNowhere; name.remove_prefix(dot + 1)) {
    if (!starts_with_any(name, kWrappers)) plain += name.substr(0, dot + 1);
  }
  return plain.append(name);
}

bool is_optimiser_state(std::string_view name) {
  const std::string lower = lower_case(name);
  return std::ranges::any_of(
      std::to_array<std::string_view>(
          {"optim", "opt.", "opt_state", "exp_avg", "momentum", "grad.", "grads."}),
      [&](std::string_view word) { return lower.find(word) != kNowhere; });
}

/// Where the mark starts within the name.
std::size_t find_mark(std::string_view name, const LayoutMark& mark) {
  for (std::size_t at = 0; (at = name.find(mark.list, at)) != kNowhere; ++at) {
    const std::size_t digits = at + mark.list.size();
    const std::size_t end = name.find_first_not_of("0123456789", digits);
    if (end != digits && end != kNowhere && name.substr(end).starts_with(mark.part)) return at;
  }
  return kNowhere;
}

struct Candidate {
  std::size_t mark = kLayoutMarks.size();
  bool is_optimiser_state = true;
  /// Each marked tensor's offset, by its name without the prefix.
  std::map<std::string, std::uint64_t> offsets;
};

std::map<std::string, Candidate> candidates_in(std::span<const TensorFile> files) {
  std::map<std::string, Candidate> candidates;
  const auto consider = [&](const std::string& stored, std::uint64_t offset) {
    const std::string name = without_wrappers(stored);
    for (std::size_t mark = 0; mark < kLayoutMarks.size(); ++mark) {
      const std::size_t at = find_mark(name, kLayoutMarks[mark]);
      if (at == kNowhere) continue;
      Candidate& candidate = candidates[name.substr(0, at)];
      candidate.mark = std::min(candidate.mark, mark);
      candidate.is_optimiser_state &= is_optimiser_state(name);
      candidate.offsets[name.substr(at)] = offset;
      return;
    }
  };
  for (const TensorFile& file : files) {
    for (const auto& [name, entry] : file.tensors) consider(name, entry.offset);
    for (const auto& [name, error] : file.unreadable) consider(name, 0);
  }
  return candidates;
}

/// Drops optimiser state, the image encoders of multimodal models, whose layers may be named like
/// fla's, and an embedder's reranker.
void drop_lesser(std::map<std::string, Candidate>& candidates) {
  const auto drop = [&](const auto& is_lesser) {
    if (!std::ranges::all_of(candidates, is_lesser)) std::erase_if(candidates, is_lesser);
  };
  drop([](const auto& entry) { return entry.second.is_optimiser_state; });
  drop([](const auto& entry) {
    return std::ranges::none_of(entry.second.offsets, [](const auto& tensor) {
      return tensor.first.find(".att.") != kNowhere || tensor.first.find(".key.") != kNowhere;
    });
  });
  drop([](const auto& entry) { return entry.first.ends_with(kRerankerPrefix); });
  // Two calls of state_dict() give two dictionaries of the same storages.
  const auto is_copy = [first = *candidates.begin()](const auto& entry) {
    return entry.first != first.first && entry.second.offsets == first.second.offsets;
  };
  std::erase_if(candidates, is_copy);
}

[[noreturn]] void refuse_several(const ByteSource& file,
                                 const std::map<std::string, Candidate>& candidates) {
  constexpr std::size_t kMostListed = 8;
  std::vector<std::string> places;
  for (const auto& [prefix, candidate] : candidates) {
    if (places.size() == kMostListed) break;
    places.push_back(prefix.empty() ? "at the top" : "under " + quote(prefix));
  }
  fail(ErrorCode::InvalidArgument,
       "{} holds {} models: {}. Save the one that you mean to a file of its own with torch.save.",
       file.name(), candidates.size(), fmt::join(places, ", "));
}

/// A stored name without the network's prefix, or nothing if it is not the network's.
std::optional<std::string> name_within(const std::string& stored, std::string_view prefix,
                                       bool has_own_head) {
  const std::string name = without_wrappers(stored);
  if (name.starts_with(prefix) && starts_with_any(name.substr(prefix.size()), kNetworkParts))
    return name.substr(prefix.size());
  if (prefix.size() < 2) return std::nullopt;
  const std::string_view parent = prefix.substr(0, prefix.rfind('.', prefix.size() - 2) + 1);
  if (!name.starts_with(parent)) return std::nullopt;
  std::string beside = name.substr(parent.size());
  if (starts_with_any(beside, kEmbeddingHeads) ||
      (!has_own_head && starts_with_any(beside, kHeads)))
    return beside;
  return std::nullopt;
}

TensorFile network_in(const TensorFile& file, std::string_view prefix, bool has_own_head) {
  for (const auto& [stored, error] : file.unreadable) {
    if (name_within(stored, prefix, has_own_head)) throw Error(error);
  }
  TensorFile network{.container = file.container, .source = file.source, .metadata = file.metadata};
  for (const auto& [stored, entry] : file.tensors) {
    const std::optional<std::string> name = name_within(stored, prefix, has_own_head);
    if (name && !network.tensors.emplace(*name, entry).second) {
      fail(ErrorCode::BadFormat, "{} holds the tensor {} twice. Convert the model again.",
           file.source->name(), quote(*name));
    }
  }
  return network;
}

/// web-rwkv's converter leaves no marker, so its files are told from a plain dump of a `.pth` by
/// what it changes. It changes nothing in v4.
bool is_web_rwkv(const TensorFile& file) {
  if (file.container != Container::Safetensors) return false;
  const auto shape_of = [&](std::string_view name) {
    const auto found = file.tensors.find(name);
    return found == file.tensors.end() ? Shape() : found->second.shape;
  };
  const Shape embedding = shape_of("emb.weight");
  if (embedding.size() == 2 && file.tensors.contains("blocks.0.att.key.weight")) {
    if (file.tensors.contains("blocks.0.att.time_mix_x")) return true;
    if (!file.tensors.contains("blocks.0.att.r_k")) {
      const Shape bonus = shape_of("blocks.0.att.time_first");
      return bonus.size() == 2 && element_count(bonus) == embedding[1];
    }
    for (const char* factor : {"0.att.w1", "0.att.a1", "0.att.g1", "1.att.v1"}) {
      const Shape shape = shape_of(std::string("blocks.") + factor);
      if (shape.size() == 2 && shape[0] != shape[1]) return shape[1] == embedding[1];
    }
  }
  // States and square factors do not show their orientation, but web-rwkv's files are all fp16.
  return std::ranges::all_of(file.tensors,
                             [](const auto& tensor) { return tensor.second.dtype == DType::F16; });
}

}  // namespace

NameTable Unwrapped::names(int version) const {
  switch (layout) {
    case Layout::Official: break;
    case Layout::WebRwkv: return st_names(version);
    case Layout::Fla: return fla_names();
    case Layout::RwkvRs: return rwkv_rs_names();
    case Layout::Transformers: return transformers_names();
  }
  return {{{"head.", "lm_head."}}};
}

Unwrapped unwrap(std::span<const TensorFile> files) {
  std::map<std::string, Candidate> candidates = candidates_in(files);
  if (candidates.empty()) {
    for (const TensorFile& file : files) {
      if (!file.unreadable.empty()) throw Error(file.unreadable.begin()->second);
    }
    return {{files.begin(), files.end()}};
  }
  drop_lesser(candidates);
  if (candidates.size() > 1) refuse_several(*files.front().source, candidates);

  Unwrapped result{.layout = kLayoutMarks[candidates.begin()->second.mark].layout,
                   .prefix = candidates.begin()->first};
  const bool has_own_head = std::ranges::any_of(files, [&](const TensorFile& file) {
    return std::ranges::any_of(file.tensors, [&](const auto& tensor) {
      return starts_with_any(name_within(tensor.first, result.prefix, true).value_or(""), kHeads);
    });
  });
  for (const TensorFile& file : files)
    result.files.push_back(network_in(file, result.prefix, has_own_head));
  // Its converter writes one file, with nothing around the names.
  const auto is_bare = [&](const auto& tensor) { return files[0].tensors.contains(tensor.first); };
  if (result.layout == Layout::Official && files.size() == 1 && is_web_rwkv(result.files[0]) &&
      std::ranges::all_of(result.files[0].tensors, is_bare))
    result.layout = Layout::WebRwkv;
  return result;
}

}  // namespace godwit
