#include <array>

#include "model/name_table.hpp"

namespace godwit {
namespace {

constexpr auto kCommon = std::to_array<NameRule>({
    {"emb.", "token_embd."},
    {"blocks.0.ln0.", "token_embd_norm."},
    {"ln_out.", "output_norm."},
    {"head.", "output."},
    {"blocks.{}.ln1.", "blk.{}.attn_norm."},
    {"blocks.{}.ln2.", "blk.{}.attn_norm_2."},
    {"blocks.{}.att.ln_x.", "blk.{}.time_mix_ln."},
    {"blocks.{}.att.receptance.", "blk.{}.time_mix_receptance."},
    {"blocks.{}.att.key.", "blk.{}.time_mix_key."},
    {"blocks.{}.att.value.", "blk.{}.time_mix_value."},
    {"blocks.{}.att.output.", "blk.{}.time_mix_output."},
    {"blocks.{}.ffn.key.", "blk.{}.channel_mix_key."},
    {"blocks.{}.ffn.value.", "blk.{}.channel_mix_value."},
    {"blocks.{}.att.mixes", "blk.{}.time_mix_lerp_fused.weight"},
});

constexpr auto kV6 = std::to_array<NameRule>({
    {"blocks.{}.att.gate.", "blk.{}.time_mix_gate."},
    {"blocks.{}.ffn.receptance.", "blk.{}.channel_mix_receptance."},
    {"blocks.{}.att.time_faaaa", "blk.{}.time_mix_first.weight"},
    {"blocks.{}.att.time_maa_x", "blk.{}.time_mix_lerp_x.weight"},
    {"blocks.{}.att.time_maa_w1", "blk.{}.time_mix_w1.weight", true},
    {"blocks.{}.att.time_maa_w2", "blk.{}.time_mix_w2.weight", true},
    {"blocks.{}.att.time_decay", "blk.{}.time_mix_decay.weight"},
    {"blocks.{}.att.time_decay_w1", "blk.{}.time_mix_decay_w1.weight", true},
    {"blocks.{}.att.time_decay_w2", "blk.{}.time_mix_decay_w2.weight", true},
    {"blocks.{}.ffn.time_maa_k", "blk.{}.channel_mix_lerp_k.weight"},
    {"blocks.{}.ffn.time_maa_r", "blk.{}.channel_mix_lerp_r.weight"},
    // Only files from before 2025 store these five separately.
    {"blocks.{}.att.time_maa_w", "blk.{}.time_mix_lerp_w.weight"},
    {"blocks.{}.att.time_maa_k", "blk.{}.time_mix_lerp_k.weight"},
    {"blocks.{}.att.time_maa_v", "blk.{}.time_mix_lerp_v.weight"},
    {"blocks.{}.att.time_maa_r", "blk.{}.time_mix_lerp_r.weight"},
    {"blocks.{}.att.time_maa_g", "blk.{}.time_mix_lerp_g.weight"},
});

constexpr auto kV7 = std::to_array<NameRule>({
    {"blocks.{}.att.w0", "blk.{}.time_mix_w0.weight"},
    {"blocks.{}.att.a0", "blk.{}.time_mix_a0.weight"},
    {"blocks.{}.att.v0", "blk.{}.time_mix_v0.weight"},
    {"blocks.{}.att.w1", "blk.{}.time_mix_w1.weight", true},
    {"blocks.{}.att.w2", "blk.{}.time_mix_w2.weight", true},
    {"blocks.{}.att.a1", "blk.{}.time_mix_a1.weight", true},
    {"blocks.{}.att.a2", "blk.{}.time_mix_a2.weight", true},
    {"blocks.{}.att.v1", "blk.{}.time_mix_v1.weight", true},
    {"blocks.{}.att.v2", "blk.{}.time_mix_v2.weight", true},
    {"blocks.{}.att.g1", "blk.{}.time_mix_g1.weight", true},
    {"blocks.{}.att.g2", "blk.{}.time_mix_g2.weight", true},
    {"blocks.{}.att.k_k", "blk.{}.time_mix_k_k.weight"},
    {"blocks.{}.att.k_a", "blk.{}.time_mix_k_a.weight"},
    {"blocks.{}.att.r_k", "blk.{}.time_mix_r_k.weight"},
    {"blocks.{}.ffn.x_k", "blk.{}.channel_mix_lerp_k.weight"},
});

}  // namespace

NameTable gguf_names(int version) {
  NameTable table;
  table.add(kCommon);
  if (version == 6) table.add(kV6);
  if (version == 7) table.add(kV7);
  return table;
}

}  // namespace godwit
