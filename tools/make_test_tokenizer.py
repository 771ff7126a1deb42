"""Writes the files in tests/text/data. Needs the `tokenizers` package."""

import argparse
import json
import random
from pathlib import Path

from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, trainers
from tokenizers.pre_tokenizers import ByteLevel

FOLDER = Path(__file__).resolve().parent.parent / "tests" / "text" / "data"

# Each step of the tokenizer has some that it treats specially.
FRAGMENTS = [
    *["the", "tide", "a", "aa", "'s", "'ll", "'T", "12", "\u0663", "!", "...", "\u4e2d", "\0"],
    *[" ", " ", "  ", "     ", "\n", "\r\n", "\t", "\x85", "\xa0", "\u180e", "\u3000"],
    *["e\u0301", "\u0323", "\u0307", "\u212b", "\u1112\u1161", "\u11ab", "\u11a7", "\U0001f986"],
    *["<|endoftext|>", "<|endof", "<|padding|>"],
]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    chance = random.Random(1)
    texts = ["".join(chance.choices(FRAGMENTS, k=12)) for _ in range(2000)]

    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=450,
        special_tokens=["<|endoftext|>", "<|padding|>"],
        initial_alphabet=ByteLevel.alphabet(),
    )
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.add_tokens([AddedToken(" " * count, normalized=True) for count in (4, 3, 2)])

    FOLDER.mkdir(exist_ok=True)
    tokenizer.save(str(FOLDER / "tokenizer.json"), pretty=False)
    cases = [json.dumps({"text": text, "ids": tokenizer.encode(text).ids}) for text in texts[:60]]
    (FOLDER / "encodings.json").write_text("[\n" + ",\n".join(cases) + "\n]\n")


if __name__ == "__main__":
    main()
