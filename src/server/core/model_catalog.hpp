#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "server/core/settings.hpp"

namespace godwit::server {

/// A model that requests may name, whether or not it is loaded.
struct OfferedModel {
  std::string id;
  ModelSettings settings;
  std::optional<ModelInfo> info;  ///< Unset if its file has not been read.
  std::uint64_t bytes = 0;        ///< Of its files.
  ChatTemplate chat_template;     ///< Known if `info` is.
};
using Offer = std::shared_ptr<const OfferedModel>;

/// A name may end with this, which changes nothing.
inline constexpr std::string_view kOllamaTag = ":latest";

/// What the `model` of a request means.
struct ModelChoice {
  Offer model;
  std::string state;  ///< The ID of MODEL@ID, if it has one.
  /// The model stands in for an unknown name, whose @ may mean something else. So the state counts
  /// only if there is one.
  bool stands_in = false;
};

/// The models on offer, and their names. Of two with one id, the earlier counts: the default, then
/// the other configured models, the folder's, and the downloaded. Thread-safe.
class ModelCatalog {
 public:
  /// Throws if two configured models have one id, or if the folder must give the default model and
  /// has none. `settings` must outlive it.
  explicit ModelCatalog(const Settings& settings);

  [[nodiscard]] Offer default_model() const;
  [[nodiscard]] std::vector<Offer> list() const;
  [[nodiscard]] bool has_several() const { return list().size() > 1; }
  /// Null for an id that is not on offer.
  [[nodiscard]] Offer find(const std::string& id) const;
  /// Takes an id, a name or an alias, with or without @ID after it.
  [[nodiscard]] std::optional<ModelChoice> resolve(std::string_view name) const;
  /// The model with the alias "*", or null.
  [[nodiscard]] Offer catch_all() const;
  /// The default model if it is an embedder, or else the first configured one, or null. Those with
  /// a reranker come first if `reranks` is set.
  [[nodiscard]] Offer embedder(bool reranks) const;

  void set_default(Offer model);

  // These read files.

  /// Lists the folder again, and tries again the configured models that could not be read.
  void refresh();
  /// Offers a model of the download cache. Throws if it is not there, or is no model.
  Offer add_download(const std::string& name);

 private:
  /// A file or a subfolder, as it was when it was last read.
  struct FolderEntry {
    std::filesystem::file_time_type written;
    std::uintmax_t bytes = 0;
    Offer model;  ///< Null for an adapter, a state or a damaged file.
  };

  /// The caller holds `reading_`.
  std::vector<Offer> scan_folder();

  const Settings& settings_;
  std::mutex reading_;
  std::map<std::filesystem::path, FolderEntry> folder_entries_;
  std::map<std::string, std::filesystem::path> id_owners_;

  mutable std::mutex mutex_;
  Offer default_;
  std::vector<Offer> configured_, in_folder_, downloaded_;
};

/// Judged from its file, or until that can be read, from its name.
bool names_embedder(const ModelSettings& settings);

/// Whether this is a model of the hub that is not in the download cache.
bool needs_download(const std::string& name);
/// The same for a model, its draft and its reranker.
bool needs_download(const ModelSettings& settings);

}  // namespace godwit::server
