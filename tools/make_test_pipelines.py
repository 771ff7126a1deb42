"""Writes tests/text/data/pipelines-*.jsonl: BPE tokenizers of many kinds, with what the
`tokenizers` package makes of some texts.

Run it with tokenizers 0.23, which trains them and writes version 1.0 of the format. Then run it
with tokenizers 1.0, which saves those that it can read as version 2.0.
"""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers
from tokenizers import pre_tokenizers as pre

FOLDER = Path(__file__).resolve().parent.parent / "tests" / "text" / "data"

FRAGMENTS = [
    *["the", "The", "tide", "TIDE", "a", "aa", "'s", "'ll", "'T", "_", "-", "!", "...", "$", "/"],
    *[" ", " ", " ", " ", "  ", "\n", "\r\n", "\t", "\xa0", "\u3000", "\u2581", "\0", "\u200d"],
    *["1", "12345", "\u0663", "\xb2", "\u4e2d", "\u3072", "\u3002", "\U0001f986"],
    *["e\u0301", "\xe9", "\u0323", "\u212b", "\ufb01", "\u0130", "\u03a3"],
    *["</s>", "<left>", "<right>", "Mud"],
]
UNSEEN = ["z", "\u0416", "\u9dfa"]  # These are not in the text that the tokenizers learn from.
PLAIN = "the tide a 12345 the"

GPT4 = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]++[\r\n]*"
    r"|\s*[\r\n]|\s+(?!\S)|\s+"
)
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BY_CASE = r"[\p{Lu}\p{Lt}\p{M}]*[\p{Ll}\p{Lo}\p{M}]+|\p{Lu}+|[\p{Han}\u3040-\u309f]+|\s++$"
RARE_SYNTAX = r"^\w|\d{1,2}+|[^(\s|[.!\-])]{2,3}?\b|(?<=a)\W|\x{1F986}.|(?>t|ti)d|\S\z"


def split(pattern: str, behavior: str = "isolated", invert: bool = False) -> Any:
    return pre.Split(Regex(pattern), behavior, invert)


def kinds() -> Iterator[tuple[str, dict[str, Any]]]:
    """Each with the parts of its tokenizer, and any options of its model."""
    letters = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    byte_level = {"decoder": decoders.ByteLevel()}
    for prefix in False, True:
        for regex in False, True:
            step = pre.ByteLevel(add_prefix_space=prefix, use_regex=regex)
            yield f"ByteLevel prefix={prefix} regex={regex}", byte_level | {"pre": [step]}
    yield "GPT-4", byte_level | {"pre": [split(GPT4, "removed", True), letters]}
    yield "Llama 3", byte_level | {"pre": [split(LLAMA3), letters], "ignore_merges": True}
    yield "Digits first", byte_level | {"pre": [pre.Digits(True), pre.ByteLevel()]}
    yield "Digits last", byte_level | {"pre": [pre.ByteLevel(False), pre.Digits(True)]}

    unknown = {"unk_token": "<unk>"}
    fallback = unknown | {"byte_fallback": True, "fuse_unk": True}
    spaces = [decoders.Replace("\u2581", " "), decoders.ByteFallback(), decoders.Fuse()]
    llama2 = fallback | {"decoder": decoders.Sequence([*spaces, decoders.Strip(" ", 1, 0)])}
    marks = [normalizers.Prepend("\u2581"), normalizers.Replace(" ", "\u2581")]
    yield "Llama 2", llama2 | {"normalizers": marks}
    yield "Metaspace first", llama2 | {"pre": [pre.Metaspace(prepend_scheme="first", split=False)]}
    for scheme in "always", "never":
        decoder = decoders.Metaspace(prepend_scheme=scheme)
        step = pre.Metaspace(prepend_scheme=scheme)
        yield f"Metaspace {scheme}", unknown | {"pre": [step], "decoder": decoder}
    steps = [pre.WhitespaceSplit(), pre.Metaspace()]
    yield "Metaspace on words", unknown | {"pre": steps, "decoder": decoders.Metaspace()}
    yield "Whitespace", unknown | {"pre": [pre.Whitespace()]}
    yield "no unknown token", {"pre": [pre.WhitespaceSplit()]}
    bert = {"pre": [pre.BertPreTokenizer()], "normalizers": [normalizers.BertNormalizer()]}
    prefixed = {"continuing_subword_prefix": "##", "decoder": decoders.WordPiece()}
    yield "BERT", unknown | bert | prefixed

    # A suffix shows every end of a word in the ids.
    suffixed = unknown | {"end_of_word_suffix": "</w>", "decoder": decoders.BPEDecoder()}
    for behavior in "removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous":
        steps = [pre.Split(" ", behavior), pre.Punctuation(behavior)]
        yield behavior, suffixed | {"pre": steps}
    yield "inverted", suffixed | {"pre": [split(r"[a-z]", "merged_with_next", True)]}
    yield "empty matches", suffixed | {"pre": [split(r"\d*")]}
    yield "by case", suffixed | {"pre": [split(BY_CASE)]}
    yield "rare syntax", suffixed | {"pre": [split(RARE_SYNTAX)]}
    steps = [pre.CharDelimiterSplit("-"), pre.Digits(), pre.FixedLength(4)]
    yield "other splits", suffixed | {"pre": steps}
    chain = [normalizers.NFKC(), normalizers.Lowercase(), normalizers.Strip()]
    yield "NFKC", suffixed | {"normalizers": chain, "pre": [pre.Whitespace()]}
    chain = [normalizers.Nmt(), normalizers.NFKD(), normalizers.Replace(Regex(" {2,}"), " ")]
    some_bytes = {"bytes": "".join(UNSEEN[1:]).encode(), "decoder": decoders.Sequence(spaces)}
    yield "NFKD", fallback | some_bytes | {"normalizers": chain}
    chain = [normalizers.NFD(), normalizers.StripAccents(), normalizers.ByteLevel()]
    yield "NFD", byte_level | {"normalizers": chain}


def train(parts: dict[str, Any], texts: list[str], merges: int) -> Any:
    chain, steps = parts.pop("normalizers", None), parts.pop("pre", None)
    decoder, fallback_bytes = parts.pop("decoder", None), parts.pop("bytes", range(256))
    tokenizer = Tokenizer(models.BPE(**parts))
    tokenizer.normalizer = chain and normalizers.Sequence(chain)
    tokenizer.pre_tokenizer = steps and (steps[0] if len(steps) == 1 else pre.Sequence(steps))
    tokenizer.decoder = decoder
    affixes = {key: value for key, value in parts.items() if key.endswith(("prefix", "suffix"))}
    special = ["<unk>", "</s>"]
    for size in 0, merges:  # The first round finds the size of the alphabet.
        size += tokenizer.get_vocab_size()
        options = {"vocab_size": size, "special_tokens": special, "show_progress": False}
        tokenizer.train_from_iterator(texts, tokenizers.trainers.BpeTrainer(**options, **affixes))

    if parts.get("byte_fallback"):
        file = json.loads(tokenizer.to_str())
        vocabulary = file["model"]["vocab"]
        for byte in fallback_bytes:
            vocabulary[f"<0x{byte:02X}>"] = len(vocabulary)
        tokenizer = Tokenizer.from_str(json.dumps(file))
    tokenizer.add_special_tokens([AddedToken("<left>", lstrip=True)])
    tokenizer.add_tokens(
        [AddedToken("<right>", rstrip=True), AddedToken("Mud", single_word=True, normalized=True)]
    )
    return tokenizer


def describe(name: str, file: str, tokenizer: Any, texts: list[str]) -> dict[str, Any]:
    return {
        "name": name,
        "file": json.loads(file),
        "encoded": [[text, tokenizer.encode(text).ids] for text in texts],
        "decoded": [ids := tokenizer.encode(PLAIN).ids, tokenizer.decode(ids, False)],
    }


def version_1(count: int, merges: int) -> Iterator[dict[str, Any]]:
    chance = random.Random(1)
    corpus = [PLAIN] + ["".join(chance.choices(FRAGMENTS[:-4], k=12)) for _ in range(1000)]
    for name, parts in kinds():
        tokenizer = train(parts, corpus, merges)
        texts = ["".join(chance.choices(FRAGMENTS + UNSEEN, k=14)) for _ in range(count)]
        yield describe(name, tokenizer.to_str(), tokenizer, texts)


def version_2(earlier: Path) -> Iterator[dict[str, Any]]:
    for line in earlier.read_bytes().splitlines():
        case = json.loads(line)
        try:
            tokenizer = Tokenizer.from_str(json.dumps(case["file"]))
            compiled = tokenizer.compile()
        except Exception as error:  # The package has no narrower type.
            print(f"Left out {case['name']}: {str(error)[:100]}")
            continue
        texts = [text for text, _ in case["encoded"]]
        yield describe(case["name"], tokenizer.to_str(), compiled, texts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--texts", type=int, default=8, help="for each tokenizer")
    parser.add_argument("--merges", type=int, default=30)
    args = parser.parse_args()
    path = FOLDER / "pipelines-1.0.jsonl"
    if tokenizers.__version__.startswith("0."):
        cases = list(version_1(args.texts, args.merges))
    else:
        cases = list(version_2(path))
        path = FOLDER / "pipelines-2.0.jsonl"
    lines = [json.dumps(case, ensure_ascii=False, separators=(",", ":")) for case in cases]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
