#include "model/reranker_file.hpp"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <set>

#include <fmt/format.h>

#include "base/error.hpp"
#include "model/embedder.hpp"
#include "model/stored_tensors.hpp"

namespace godwit {
namespace {

constexpr std::string_view kLayerList = "reranker_layer_idx";

/// Its tensors, without what a trainer put before their names.
Checkpoint read_reranker(const TensorFile& file) {
  constexpr std::string_view kMark = "head.2.weight";
  const auto mark = std::ranges::find_if(file.tensors, [&](const auto& tensor) {
    const std::string& name = tensor.first;
    return name.ends_with(kMark) &&
           file.tensors.contains(name.substr(0, name.size() - kMark.size()) + "blocks.0.att.r_k");
  });
  if (mark == file.tensors.end()) {
    fail(ErrorCode::InvalidArgument,
         "{} is not a reranker of EmbeddingRWKV: it lacks the tensor reranker.{}. Use a file such "
         "as rwkv0b1-reranker.pth.",
         file.source->name(), kMark);
  }
  const std::string prefix = mark->first.substr(0, mark->first.size() - kMark.size());
  TensorFile own{.container = file.container, .source = file.source};
  for (const auto& [name, entry] : file.tensors) {
    if (!name.starts_with(prefix) || name.ends_with(kLayerList)) continue;
    const std::string within = name.substr(prefix.size());
    own.tensors[within == "token.weight" ? "emb.weight" : within] = entry;
  }
  StoredTensors tensors(file.source->name());
  tensors.add(own);
  return std::move(tensors).finish();
}

/// As the file lists them, where a negative one counts from the end.
std::optional<std::vector<int>> listed_layers(const TensorFile& file) {
  const auto find = [](const auto& map) {
    return std::ranges::find_if(map,
                                [](const auto& one) { return one.first.ends_with(kLayerList); });
  };
  const auto list = find(file.lists);
  if (list == file.lists.end()) {
    if (find(file.tensors) == file.tensors.end() && find(file.unreadable) == file.unreadable.end())
      return std::nullopt;
    fail(ErrorCode::Unsupported, "{} holds {} as a tensor. Save it as a list, with tolist().",
         file.source->name(), kLayerList);
  }
  std::vector<int> layers;
  for (const std::string& text : list->second) {
    int& layer = layers.emplace_back(std::numeric_limits<int>::max());
    std::from_chars(text.data(), text.data() + text.size(), layer);
  }
  return layers;
}

std::string describe_shape(int layers, int width, int head_size) {
  return fmt::format("{} layers of width {} with heads of {}", layers, width, head_size);
}

}  // namespace

Checkpoint with_reranker(const Checkpoint& embedder, const TensorFile& file) {
  const Checkpoint reranker = read_reranker(file);
  const ModelInfo info = define_model(embedder).info;
  if (!info.embedder) {
    fail(ErrorCode::InvalidArgument,
         "the reranker {} needs its embedder, but {} is a language model. Give it beside a model "
         "such as rwkv0b1-emb-curriculum.pth.",
         reranker.name(), embedder.name());
  }
  int layers = 0;
  while (reranker.has(fmt::format("blocks.{}.att.r_k", layers))) ++layers;
  const int width = reranker.dimension("emb.weight", 1);
  const int head_size = reranker.dimension("blocks.0.att.r_k", 1);

  std::vector<int> sources(layers);
  std::iota(sources.begin(), sources.end(), 0);
  const std::optional<std::vector<int>> listed = listed_layers(file);
  if (listed) sources = *listed;
  for (int& source : sources) source += source < 0 ? info.layers : 0;
  const auto is_layer = [&](int source) { return source >= 0 && source < info.layers; };
  if (width != info.width || head_size != info.head_size || std::ssize(sources) < layers ||
      !std::ranges::all_of(sources, is_layer)) {
    fail(ErrorCode::InvalidArgument,
         "the reranker {} does not belong to {}: it has {}{}, and the embedder has {}. Use the two "
         "files of one size.",
         reranker.name(), embedder.name(), describe_shape(layers, width, head_size),
         listed ? fmt::format(", which read the layers [{}]", fmt::join(*listed, ", ")) : "",
         describe_shape(info.layers, info.width, info.head_size));
  }
  sources.resize(layers);
  if (std::set(sources.begin(), sources.end()).size() < sources.size()) {
    fail(
        ErrorCode::Unsupported,
        "the reranker {} reads one of the embedder's layers twice: [{}]. Use a published reranker.",
        reranker.name(), fmt::join(sources, ", "));
  }

  Checkpoint::Tensors tensors = embedder.tensors();
  std::erase_if(tensors, [](const auto& one) { return one.first.starts_with(kRerankerPrefix); });
  for (const auto& [name, tensor] : reranker.tensors())
    tensors[std::string(kRerankerPrefix) + name] = tensor;
  tensors[kRerankerSources] = tensor_of_sources(sources);
  reranker.verify();
  return embedder.adapted(std::move(tensors));
}

}  // namespace godwit
