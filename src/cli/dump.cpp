#include "cli/dump.hpp"

#include <algorithm>
#include <charconv>

#include <fmt/core.h>

namespace godwit::cli {

std::optional<DumpRequest> DumpRequest::parse(std::string_view text) {
  DumpRequest request;
  if (const std::size_t colon = text.find(':'); colon != std::string_view::npos) {
    request.buffer = text.substr(colon + 1);
    text = text.substr(0, colon);
  }
  if (const std::size_t at = text.find('@'); at != std::string_view::npos) {
    const char* end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data() + at + 1, end, request.layer.emplace());
    if (parsed.ec != std::errc{} || parsed.ptr != end) return std::nullopt;
    text = text.substr(0, at);
  }
  const std::optional<HookPoint> point = hook_point_named(text);
  if (!point) return std::nullopt;
  request.point = *point;
  return request;
}

Hook Dump::hook_for(const DumpRequest& request) {
  return {
      request.point, request.layer, [this, chosen = request.buffer](HookSite& site) {
        for (const std::string& buffer : chosen.empty() ? site.buffer_names() : std::vector{chosen})
          watch(site, buffer);
      }};
}

void Dump::watch(HookSite& site, const std::string& buffer) {
  constexpr std::string_view kState = "state.";
  const std::string layer = is_in_layer(site.point()) ? fmt::format("{}.", site.layer()) : "";
  const std::string name = fmt::format("{}{}.{}", layer, name_of(site.point()), buffer);
  if (std::ranges::find(entries_, name, &Entry::name) != entries_.end()) return;

  const bool state = buffer.starts_with(kState);
  const HookSite::Buffer source =
      state ? site.read_state(buffer.substr(kState.size())) : site.buffer(buffer);
  site.on_host({source}, [this, state, index = entries_.size()](std::span<const HostRows> buffers) {
    std::vector<float>& values = entries_[index].values;
    if (state) values.clear();
    for (std::size_t row = 0; row < buffers[0].size(); ++row)
      values.insert(values.end(), buffers[0][row].begin(), buffers[0][row].end());
  });
  entries_.push_back({name, source.width});
}

}  // namespace godwit::cli
