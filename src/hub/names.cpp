#include "hub/names.hpp"

#include <algorithm>
#include <array>
#include <tuple>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "hub/layout.hpp"

namespace godwit {
namespace {

constexpr std::string_view kScheme = "hf:";
constexpr std::string_view kG1 = "BlinkDL/rwkv7-g1";
constexpr std::string_view kWorld = "BlinkDL/rwkv-7-world";
constexpr std::string_view kWorld5 = "BlinkDL/rwkv-5-world";
constexpr std::string_view kEmbedding = "howard-hou/EmbeddingRWKV";

// The G1 repository also has rwkv7a- and rwkv7b- files, which are other architectures.
constexpr auto kShortNames = std::to_array<ShortName>({
    {kDefaultModel, kG1, "rwkv7-g1*-0.1b-*-ctx*.pth", 382'000'000, "RWKV-7 G1, 0.1B"},
    {"rwkv7-g1-0.4b", kG1, "rwkv7-g1*-0.4b-*-ctx*.pth", 902'000'000, "RWKV-7 G1, 0.4B"},
    {"rwkv7-g1-1.5b", kG1, "rwkv7-g1*-1.5b-*-ctx*.pth", 3'060'000'000, "RWKV-7 G1, 1.5B"},
    {"rwkv7-g1-2.9b", kG1, "rwkv7-g1*-2.9b-*-ctx*.pth", 5'900'000'000, "RWKV-7 G1, 2.9B"},
    {"rwkv7-g1-7.2b", kG1, "rwkv7-g1*-7.2b-*-ctx*.pth", 14'400'000'000, "RWKV-7 G1, 7.2B"},
    {"rwkv7-g1-13.3b", kG1, "rwkv7-g1*-13.3b-*-ctx*.pth", 26'540'000'000, "RWKV-7 G1, 13.3B"},
    {"rwkv7-world-0.1b", kWorld, "RWKV-x070-World-0.1B-v*-*-ctx*.pth", 382'000'000,
     "RWKV-7 World, 0.1B"},
    {"rwkv7-world-0.4b", kWorld, "RWKV-x070-World-0.4B-v*-*-ctx*.pth", 902'000'000,
     "RWKV-7 World, 0.4B"},
    {"rwkv7-world-1.5b", kWorld, "RWKV-x070-World-1.5B-v*-*-ctx*.pth", 3'060'000'000,
     "RWKV-7 World, 1.5B"},
    {"rwkv7-world-2.9b", kWorld, "RWKV-x070-World-2.9B-v*-*-ctx*.pth", 5'900'000'000,
     "RWKV-7 World, 2.9B"},
    {"rwkv7-pile-168m", "BlinkDL/rwkv-7-pile", "RWKV-x070-Pile-168M-*-ctx*.pth", 336'000'000,
     "RWKV-7 Pile, 168M"},
    {"rwkv6-world-1.6b", "BlinkDL/rwkv-6-world", "RWKV-x060-World-1B6-v*-*-ctx*.pth", 3'200'000'000,
     "RWKV-6 World, 1.6B"},
    {"rwkv6-pile-173m", "BlinkDL/temp-latest-training-models",
     "temp/rwkv-x060-173m-pile-*-ctx*.pth", 346'000'000, "RWKV-6 Pile, 173M"},
    {"rwkv5-world-0.1b", kWorld5, "RWKV-5-World-0.1B-v*-*-ctx*.pth", 386'000'000,
     "RWKV-5 World, 0.1B"},
    {"rwkv5-world-0.4b", kWorld5, "RWKV-5-World-0.4B-v*-*-ctx*.pth", 924'000'000,
     "RWKV-5.2 World, 0.4B"},
    {"rwkv4-world-0.1b", "BlinkDL/rwkv-4-world", "RWKV-4-World-0.1B-v*-*-ctx*.pth", 386'000'000,
     "RWKV-4 World, 0.1B"},
    {"rwkv4-pile-169m", "BlinkDL/rwkv-4-pile-169m", "RWKV-4-Pile-169M-*-8023.pth", 339'000'000,
     "RWKV-4 Pile, 169M"},
    {"rwkv7-emb-0.1b", kEmbedding, "rwkv0b1-emb-curriculum.pth", 382'000'000,
     "EmbeddingRWKV, 0.1B"},
    {"rwkv7-emb-0.4b", kEmbedding, "rwkv0b4-emb-curriculum.pth", 902'000'000,
     "EmbeddingRWKV, 0.4B"},
    {"rwkv7-emb-1.4b", kEmbedding, "rwkv1b4-emb-curriculum.pth", 3'060'000'000,
     "EmbeddingRWKV, 1.4B"},
    {"rwkv7-reranker-0.1b", kEmbedding, "rwkv0b1-reranker.pth", 182'000'000,
     "The reranker of rwkv7-emb-0.1b"},
    {"rwkv7-reranker-0.3b", kEmbedding, "rwkv0b3-reranker.pth", 636'000'000,
     "The reranker of rwkv7-emb-0.4b"},
    {"rwkv7-reranker-1.3b", kEmbedding, "rwkv1b3-reranker.pth", 2'530'000'000,
     "The reranker of rwkv7-emb-1.4b"},
});

const ShortName* find_short_name(std::string_view name) {
  const auto found = std::ranges::find(kShortNames, lower_case(name), &ShortName::name);
  return found == kShortNames.end() ? nullptr : &*found;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (;;) {
    const std::size_t end = text.find(separator);
    parts.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

bool fits(std::string_view pattern, std::string_view file) {
  const auto field_fits = [](std::string_view wanted, std::string_view field) {
    const std::size_t star = wanted.find('*');
    if (star == std::string_view::npos) return field == wanted;
    return field.starts_with(wanted.substr(0, star)) &&
           field.substr(star).ends_with(wanted.substr(star + 1));
  };
  return std::ranges::count(file, '/') == std::ranges::count(pattern, '/') &&
         std::ranges::equal(split(pattern, '-'), split(file, '-'), field_fits);
}

/// The YYYYMMDD in a released file's name, or nothing.
std::string_view release_date(std::string_view file) {
  for (const std::string_view field : split(file, '-')) {
    if (field.size() == 8 && field.find_first_not_of("0123456789") == std::string_view::npos) {
      return field;
    }
  }
  return {};
}

/// One name a line, the last first.
std::string offer(std::string_view repository, const std::vector<std::string>& files) {
  constexpr std::size_t kMost = 30;
  std::string lines;
  for (std::size_t i = 0; i < std::min(files.size(), kMost); ++i) {
    lines += "\n  " + full_name(repository, files[files.size() - 1 - i]);
  }
  if (files.size() > kMost) lines += fmt::format("\n  and {} more", files.size() - kMost);
  return lines;
}

}  // namespace

std::span<const ShortName> short_names() { return kShortNames; }

bool is_hub_name(std::string_view name) {
  return name.starts_with(kScheme) || find_short_name(name) != nullptr;
}

bool is_preview(std::string_view file) {
  return lower_case(file).find("preview") != std::string::npos;
}

ModelName::ModelName(std::string_view name) {
  if (const ShortName* known = find_short_name(name)) {
    repository_ = known->repository;
    pattern_ = known->pattern;
    return;
  }
  if (!name.starts_with(kScheme)) {
    std::string known;
    for (const ShortName& entry : kShortNames) known += fmt::format("{}, ", entry.name);
    fail(ErrorCode::InvalidArgument, "no model is called \"{}\". Use {}or hf:OWNER/REPO[/FILE].",
         name, known);
  }
  const std::string_view rest = name.substr(kScheme.size());
  const std::size_t end = rest.find('/', rest.find('/') + 1);
  repository_ = rest.substr(0, end);
  if (end != std::string_view::npos) file_ = rest.substr(end + 1);
  if (!is_repository_name(repository_) || !(file_.empty() || is_file_name(file_))) {
    fail(ErrorCode::InvalidArgument,
         "\"{}\" is not a valid model name. Write hf:OWNER/REPO[/FILE], as in hf:{}.", name, kG1);
  }
}

std::vector<std::string> ModelName::matches(std::vector<std::string> files) const {
  if (is_short()) {
    std::erase_if(files, [&](const std::string& file) { return !fits(pattern_, file); });
  } else if (std::ranges::count(files, file_) > 0) {
    return {file_};
  } else {
    files = checkpoints_among(std::move(files), file_.empty() ? "" : file_ + '/');
  }
  std::ranges::sort(files, {}, [](std::string_view file) {
    return std::tuple(!is_preview(file), release_date(file), file);
  });
  files.erase(std::unique(files.begin(), files.end()), files.end());
  return files;
}

std::optional<std::string> ModelName::choose(std::vector<std::string> files) const {
  files = matches(std::move(files));
  if (files.empty()) return std::nullopt;
  if (files.size() > 1 && !is_short()) {
    fail(ErrorCode::InvalidArgument, "{} has {} checkpoints. Name one of them:{}", repository_,
         files.size(), offer(repository_, files));
  }
  return files.back();
}

void ModelName::fail_absent(std::vector<std::string> files) const {
  files = ModelName(fmt::format("{}{}", kScheme, repository_)).matches(std::move(files));
  const std::string_view wanted = pattern_.empty() ? file_ : pattern_;
  fail(ErrorCode::NotFound, "{} has no file {}. {}", repository_,
       wanted.empty() ? "that ends in .pth, .st, .safetensors, .gguf or .bin" : wanted,
       files.empty() ? "Check the name." : "Name one of these:" + offer(repository_, files));
}

std::string full_name(std::string_view repository, std::string_view file) {
  return fmt::format("{}{}/{}", kScheme, repository, file);
}

bool is_repository_name(std::string_view name) {
  const auto is_allowed = [](char c) {
    return is_alphanumeric(c) || c == '-' || c == '_' || c == '.';
  };
  // "--" separates the two parts in the cache's folder names.
  const auto is_part = [&](std::string_view part) {
    return !part.empty() && part.size() <= 96 && std::ranges::all_of(part, is_allowed) &&
           part.front() != '.' && part.front() != '-' && part.back() != '-' &&
           part.find("--") == std::string_view::npos;
  };
  const std::vector<std::string_view> parts = split(name, '/');
  return parts.size() == 2 && std::ranges::all_of(parts, is_part);
}

bool is_file_name(std::string_view name) {
  const auto is_forbidden = [](char c) { return is_control(c) || c == '\\' || c == ':'; };
  const auto is_part = [](std::string_view part) {
    return !part.empty() && part != "." && part != "..";
  };
  return std::ranges::none_of(name, is_forbidden) && std::ranges::all_of(split(name, '/'), is_part);
}

bool is_hash(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace godwit
