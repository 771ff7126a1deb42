#include <array>

#include "model/name_table.hpp"

namespace godwit {
namespace {

constexpr auto kV6 = std::to_array<NameRule>({
    {"blocks.{}.att.time_maa_w1", "blocks.{}.att.time_maa_w1", true},
    {"blocks.{}.att.time_maa_w2", "blocks.{}.att.time_maa_w2", true},
    {"blocks.{}.att.time_decay_w1", "blocks.{}.att.time_decay_w1", true},
    {"blocks.{}.att.time_decay_w2", "blocks.{}.att.time_decay_w2", true},
});

constexpr auto kV7 = std::to_array<NameRule>({{"blocks.{}.att.mixes", "blocks.{}.att.x_rwkvag"}});

}  // namespace

NameTable rwkv_cpp_names(int version) {
  NameTable table;
  if (version == 6) table.add(kV6);
  // Its converter transposes the same factors as that of web-rwkv.
  if (version == 7) table.add(kV7).add(st_names(7).rules);
  return table;
}

}  // namespace godwit
