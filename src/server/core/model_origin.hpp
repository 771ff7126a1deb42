#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "api/models.hpp"
#include "godwit/model.hpp"

namespace godwit::server {

/// A model's open files. Holding them lets a save write what was loaded, even if the paths have
/// since been replaced.
class ModelOrigin {
 public:
  /// The model is called `id`, unless that is empty.
  ModelOrigin(const std::string& name, ModelOptions options, const std::string& id = {});

  [[nodiscard]] Model load(std::shared_ptr<Device> device) const;
  /// `state` replaces the model's initial state. Throws if a file was modified in place.
  void save(const std::filesystem::path& path, const std::optional<ModelState>& state) const;

  [[nodiscard]] const std::vector<std::filesystem::path>& files() const { return source_.files; }
  [[nodiscard]] std::uint64_t bytes() const { return source_.bytes; }

 private:
  ModelSource source_;
  ModelOptions options_;
};

}  // namespace godwit::server
