#include <array>

#include "model/name_table.hpp"

namespace godwit {
namespace {

constexpr auto kRules = std::to_array<NameRule>({
    {"emb.", "model.embeddings."},
    {"ln_out.", "model.norm."},
    {"head.", "lm_head."},
    {"blocks.{}.ln0.", "model.layers.{}.pre_norm."},
    {"blocks.{}.ln1.", "model.layers.{}.attn_norm."},
    {"blocks.{}.ln2.", "model.layers.{}.ffn_norm."},
    {"blocks.{}.att.receptance.", "model.layers.{}.attn.r_proj."},
    {"blocks.{}.att.key.", "model.layers.{}.attn.k_proj."},
    {"blocks.{}.att.value.", "model.layers.{}.attn.v_proj."},
    {"blocks.{}.att.output.", "model.layers.{}.attn.o_proj."},
    {"blocks.{}.att.ln_x.", "model.layers.{}.attn.g_norm."},
    {"blocks.{}.att.mixes", "model.layers.{}.attn.x_x"},
    {"blocks.{}.att.w0", "model.layers.{}.attn.w_lora.lora.2.bias"},
    {"blocks.{}.att.a0", "model.layers.{}.attn.a_lora.lora.2.bias"},
    {"blocks.{}.att.v0", "model.layers.{}.attn.v_lora.lora.2.bias"},
    {"blocks.{}.att.w1", "model.layers.{}.attn.w_lora.lora.0.weight", true},
    {"blocks.{}.att.w2", "model.layers.{}.attn.w_lora.lora.2.weight", true},
    {"blocks.{}.att.a1", "model.layers.{}.attn.a_lora.lora.0.weight", true},
    {"blocks.{}.att.a2", "model.layers.{}.attn.a_lora.lora.2.weight", true},
    {"blocks.{}.att.v1", "model.layers.{}.attn.v_lora.lora.0.weight", true},
    {"blocks.{}.att.v2", "model.layers.{}.attn.v_lora.lora.2.weight", true},
    {"blocks.{}.att.g1", "model.layers.{}.attn.g_lora.lora.0.weight", true},
    {"blocks.{}.att.g2", "model.layers.{}.attn.g_lora.lora.2.weight", true},
    {"blocks.{}.att.", "model.layers.{}.attn."},
    {"blocks.{}.ffn.", "model.layers.{}.ffn."},
});

}  // namespace

NameTable fla_names() { return NameTable().add(kRules); }

}  // namespace godwit
