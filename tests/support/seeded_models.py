"""Seeded random EmbeddingRWKV and RWKV-7a models in their published layouts, and inputs for them.
tools/make_variant_goldens.py runs the official packages on the same."""

import numpy as np

WIDTH, HEAD, RANK = 128, 64, 32
END = 65535
HEADS = {"retrieval": "[RETR]", "similarity": "[STS]", "classification": "[CLS]"}
INSTRUCTION = "Given a question, retrieve passages that answer it"
QUERY = "Where do godwits spend the winter? 斑尾塍鹬"
DOCUMENTS = [
    "Bar-tailed godwits fly from Alaska to New Zealand, and stay there until March.",
    "An estuary is the wide part of a river.\n\nIts banks are mud.\n",
    "斑尾塍鹬每年从阿拉斯加飞到新西兰。",
    "",
]
# One is repeated, one is cut in four, and one is longer than the embedder's context.
TEXTS = [DOCUMENTS[0], *(" ".join(f"{n} birds." for n in range(count)) for count in (200, 700))]
RERANKER_LAYERS = [0, 2]
DEEP_EMBED_TOKENS = [n * 37 % 256 for n in range(70)]


class Weights(dict):
    """Its values are exact in bf16, and the same in every version of numpy."""

    def __init__(self, seed):
        super().__init__()
        self.random = np.random.RandomState(seed)

    def add(self, name, shape, spread, centre=0.0):
        values = self.random.uniform(centre - spread, centre + spread, shape).astype("<f4")
        self[name] = (values.view("<u4") & 0xFFFF0000).view("<f4")

    def linear(self, name, outputs, inputs, gain=1.0):
        self.add(f"{name}.weight", (outputs, inputs), gain * (3 / inputs) ** 0.5)

    def norm(self, name):
        self.add(f"{name}.weight", WIDTH, 0.3, 1)
        self.add(f"{name}.bias", WIDTH, 0.2)

    def network(self, prefix, layers, vocabulary):
        self.add(f"{prefix}emb.weight", (vocabulary, WIDTH), 1)
        self.norm(f"{prefix}blocks.0.ln0")
        self.norm(f"{prefix}ln_out")
        for layer in range(layers):
            block = f"{prefix}blocks.{layer}."
            for name in "ln1", "ln2", "att.ln_x":
                self.norm(block + name)
            for name in *(f"att.x_{s}" for s in "rwkvag"), "ffn.x_k", "att.k_k", "att.k_a":
                self.add(block + name, (1, 1, WIDTH), 0.45, 0.5)
            for stem in "wag" + "v" * (layer > 0):
                self.add(f"{block}att.{stem}1", (WIDTH, RANK), (3 / WIDTH) ** 0.5)
                self.add(f"{block}att.{stem}2", (RANK, WIDTH), (3 / RANK) ** 0.5)
                if stem != "g":
                    self.add(f"{block}att.{stem}0", (1, 1, WIDTH), 2, -3 * (stem == "w"))
            self.add(block + "att.r_k", (WIDTH // HEAD, HEAD), 0.2)
            for name in "receptance", "key", "value", "output":
                self.linear(f"{block}att.{name}", WIDTH, WIDTH)
            self.linear(block + "ffn.key", 4 * WIDTH, WIDTH)
            self.linear(block + "ffn.value", WIDTH, 4 * WIDTH, 0.3)


def embedder():
    weights = Weights(1)
    weights.network("rwkv.", 3, END + 1)
    weights.linear("rwkv.head", END + 1, WIDTH)
    for head in "cls", "sts", "retr":
        weights.linear(f"head.{head}_head.fc1", WIDTH, WIDTH)
        weights.linear(f"head.{head}_head.fc2", WIDTH, WIDTH)
        weights.norm(f"head.{head}_head.norm")
    return weights


def image_encoder():
    """A few of the tensors that the published embedders have for images."""
    weights = Weights(2)
    for name in "self_attn.k_proj", "self_attn.out_proj", "mlp.fc1":
        weights.linear(f"vit.vision_model.encoder.layers.0.{name}", 8, 8)
    weights.linear("vit.vision_model.head.mlp.fc1", 8, 8)
    weights.linear("proj.o_proj", WIDTH, 8)
    weights.norm("proj.ln_v")
    return weights


def reranker(layers=3):
    weights = Weights(3)
    weights.network("reranker.", layers, 1)
    weights.linear("reranker.head.0", WIDTH, WIDTH)
    weights.add("reranker.head.0.bias", WIDTH, 0.5)
    weights.linear("reranker.head.2", 1, WIDTH, 2)
    return weights


def deep_embed():
    weights = Weights(4)
    weights.network("", 2, 256)
    weights.linear("head", 256, WIDTH)
    for ffn in "blocks.0.ffn.", "blocks.1.ffn.":
        weights.add(ffn + "s_emb.weight", (256, RANK * RANK), 0.2)
        weights.linear(ffn + "s_emb_x", RANK * RANK, WIDTH, 0.1)
        weights.add(ffn + "s1", (WIDTH, RANK), (3 / WIDTH) ** 0.5)
        weights.add(ffn + "s2", (RANK, 4 * WIDTH), (3 / RANK) ** 0.5)
        weights.add(ffn + "s0", (1, 1, 4 * WIDTH), 0.5, 0.5)
    return weights
