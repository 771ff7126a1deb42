#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "godwit/hooks.hpp"

namespace godwit::cli {

/// What `--dump POINT[@LAYER][:BUFFER]` asks for.
struct DumpRequest {
  HookPoint point = HookPoint::PostFfn;
  std::optional<int> layer;
  std::string buffer;  ///< Empty for every buffer that holds a value.

  static std::optional<DumpRequest> parse(std::string_view text);
};

/// Collects buffers through hooks, over all the steps of one sequence.
class Dump {
 public:
  struct Entry {
    std::string name;
    int width = 0;
    std::vector<float> values;
  };

  /// The dump must outlive the model that gets this hook.
  Hook hook_for(const DumpRequest& request);

  /// In the order of the forward pass.
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }

 private:
  void watch(HookSite& site, const std::string& buffer);

  std::vector<Entry> entries_;
};

}  // namespace godwit::cli
