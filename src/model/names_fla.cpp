#include <array>

#include "model/name_table.hpp"

namespace godwit {
namespace {

constexpr auto kRules = std::to_array<NameRule>({
    {"emb.", "embeddings."},
    {"ln_out.", "norm."},
    {"head.", "lm_head."},
    {"blocks.{}.ln0.", "layers.{}.pre_norm."},
    {"blocks.{}.ln1.", "layers.{}.attn_norm."},
    {"blocks.{}.ln2.", "layers.{}.ffn_norm."},
    {"blocks.{}.att.receptance.", "layers.{}.attn.r_proj."},
    {"blocks.{}.att.key.", "layers.{}.attn.k_proj."},
    {"blocks.{}.att.value.", "layers.{}.attn.v_proj."},
    {"blocks.{}.att.output.", "layers.{}.attn.o_proj."},
    {"blocks.{}.att.ln_x.", "layers.{}.attn.g_norm."},
    {"blocks.{}.att.mixes", "layers.{}.attn.x_x"},
    {"blocks.{}.att.w0", "layers.{}.attn.w_lora.lora.2.bias"},
    {"blocks.{}.att.a0", "layers.{}.attn.a_lora.lora.2.bias"},
    {"blocks.{}.att.v0", "layers.{}.attn.v_lora.lora.2.bias"},
    {"blocks.{}.att.w1", "layers.{}.attn.w_lora.lora.0.weight", true},
    {"blocks.{}.att.w2", "layers.{}.attn.w_lora.lora.2.weight", true},
    {"blocks.{}.att.a1", "layers.{}.attn.a_lora.lora.0.weight", true},
    {"blocks.{}.att.a2", "layers.{}.attn.a_lora.lora.2.weight", true},
    {"blocks.{}.att.v1", "layers.{}.attn.v_lora.lora.0.weight", true},
    {"blocks.{}.att.v2", "layers.{}.attn.v_lora.lora.2.weight", true},
    {"blocks.{}.att.g1", "layers.{}.attn.g_lora.lora.0.weight", true},
    {"blocks.{}.att.g2", "layers.{}.attn.g_lora.lora.2.weight", true},
    {"blocks.{}.att.", "layers.{}.attn."},
    {"blocks.{}.ffn.", "layers.{}.ffn."},
});

}  // namespace

NameTable fla_names() { return NameTable().add(kRules); }

}  // namespace godwit
