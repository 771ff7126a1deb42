#include <array>

#include "model/name_table.hpp"

namespace godwit {
namespace {

constexpr auto kState = std::to_array<NameRule>({
    {"blocks.{}.att.time_state", "blocks.{}.att.time_state", true},
});

// Unlike a `time_first` of the official v5, this one does not go through exp.
constexpr auto kBonus = std::to_array<NameRule>({
    {"blocks.{}.att.time_faaaa", "blocks.{}.att.time_first"},
});

constexpr auto kV6 = std::to_array<NameRule>({
    {"blocks.{}.att.time_maa_x", "blocks.{}.att.time_mix_x"},
    {"blocks.{}.att.time_maa_w", "blocks.{}.att.time_mix_w"},
    {"blocks.{}.att.time_maa_k", "blocks.{}.att.time_mix_k"},
    {"blocks.{}.att.time_maa_v", "blocks.{}.att.time_mix_v"},
    {"blocks.{}.att.time_maa_r", "blocks.{}.att.time_mix_r"},
    {"blocks.{}.att.time_maa_g", "blocks.{}.att.time_mix_g"},
    {"blocks.{}.att.time_maa_w1", "blocks.{}.att.time_mix_w1", true},
    {"blocks.{}.att.time_maa_w2", "blocks.{}.att.time_mix_w2", true},
    {"blocks.{}.att.time_decay_w1", "blocks.{}.att.time_decay_w1", true},
    {"blocks.{}.att.time_decay_w2", "blocks.{}.att.time_decay_w2", true},
    {"blocks.{}.ffn.time_maa_k", "blocks.{}.ffn.time_mix_k"},
    {"blocks.{}.ffn.time_maa_r", "blocks.{}.ffn.time_mix_r"},
});

constexpr auto kV7 = std::to_array<NameRule>({
    {"blocks.{}.att.w1", "blocks.{}.att.w1", true},
    {"blocks.{}.att.w2", "blocks.{}.att.w2", true},
    {"blocks.{}.att.a1", "blocks.{}.att.a1", true},
    {"blocks.{}.att.a2", "blocks.{}.att.a2", true},
    {"blocks.{}.att.v1", "blocks.{}.att.v1", true},
    {"blocks.{}.att.v2", "blocks.{}.att.v2", true},
    {"blocks.{}.att.g1", "blocks.{}.att.g1", true},
    {"blocks.{}.att.g2", "blocks.{}.att.g2", true},
});

}  // namespace

NameTable st_names(int version) {
  NameTable table;
  table.add(kState);
  if (version == 5 || version == 6) table.add(kBonus);
  if (version == 6) table.add(kV6);
  if (version == 7) table.add(kV7);
  return table;
}

}  // namespace godwit
