#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "api/models.hpp"
#include "godwit/model.hpp"

namespace godwit::server {

/// A model's files as they were opened, so that a save holds what was loaded whatever has since
/// happened to their paths.
class ModelOrigin {
 public:
  ModelOrigin(const std::string& name, ModelOptions options);

  [[nodiscard]] Model load(std::shared_ptr<Device> device) const;
  /// `state` replaces the one that the model starts from. Throws if a file was changed in place.
  void save(const std::filesystem::path& path, const std::optional<ModelState>& state) const;

  [[nodiscard]] const std::vector<std::filesystem::path>& files() const { return source_.files; }

 private:
  ModelSource source_;
  ModelOptions options_;
};

}  // namespace godwit::server
