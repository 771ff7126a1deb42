"""Composes the demo model's documents: short essays and conversations that wander through WordNet.

Run it to read a few.
"""

import argparse
import math
import zlib
from itertools import accumulate
from pathlib import Path
from random import Random

from sentences import Writer
from wordnet import Dictionary, Entry, read_dictionary

DEBIAN_WORDNET = Path("/usr/share/wordnet")
HELD_OUT_ONE_IN = 40
CONVERSATION_SHARE = 0.4
GODWIT_SHARE = 0.003
SMALL_TALK_SHARE = 0.05

SMALL_TALK = (
    (
        ("Hello!", "Hello", "hello", "Hi!", "Hi", "hi", "Good morning.", "How are you?"),
        "Hello! Ask me what a word means, and I will try to explain it.",
    ),
    (
        ("Who are you?", "What are you?", "What can you do?", "What is your name?"),
        "I am a tiny demo model. I have read only a dictionary, and I often get things wrong.",
    ),
)


def is_held_out(entry: Entry) -> bool:
    """Only rare words are held out, so that the model meets every common one."""
    rare = entry.uses == 0 and "godwit" not in entry.terms
    return rare and zlib.crc32(entry.key.encode()) % HELD_OUT_ONE_IN == 0


def weight(entry: Entry) -> float:
    """Favours common words and short ones: a small model cannot learn to spell them all."""
    return (1 if " " in entry.terms[0] else 3) + 5 * math.log1p(entry.uses)


class Composer:
    """Writes documents from the entries on one side of the split."""

    def __init__(self, dictionary: Dictionary, held_out: bool, seed: int) -> None:
        self.random = Random(seed)
        self.writer = Writer(dictionary, self.random)
        self.entries = {k: e for k, e in dictionary.entries.items() if is_held_out(e) == held_out}
        self.pool = list(self.entries.values())
        self.cumulative_weights = list(accumulate(map(weight, self.pool)))
        self.godwit = next((entry for entry in self.pool if "godwit" in entry.terms), None)

    def document(self) -> str:
        if self.random.random() < CONVERSATION_SHARE:
            return "".join(self._exchange() for _ in range(self.random.randint(2, 6)))
        return "".join(
            self._paragraph(*self._topic(), self.random.randint(4, 8)) + "\n\n"
            for _ in range(self.random.randint(2, 4))
        )

    def _exchange(self) -> str:
        if self.random.random() < SMALL_TALK_SHARE:
            questions, answer = self.random.choice(SMALL_TALK)
            question = self.random.choice(questions)
        else:
            entry, term = self._topic()
            question = self.writer.question(entry, term)
            answer = self._paragraph(entry, term, self.random.randint(1, 3))
        return f"User: {question}\n\nAssistant: {answer}\n\n"

    def _topic(self) -> tuple[Entry, str]:
        if self.godwit and self.random.random() < GODWIT_SHARE:
            return self.godwit, "godwit"
        entry = self.random.choices(self.pool, cum_weights=self.cumulative_weights)[0]
        return entry, self.random.choice(entry.terms[:1] * 2 + entry.terms)

    def _paragraph(self, entry: Entry, term: str, length: int) -> str:
        """Describes up to `length` entries, each related to an earlier one and none twice."""
        parts = [self.writer.describe(entry, term)]
        seen = [entry.key]
        neighbours: list[str] = []
        while len(seen) < length:
            neighbours = [k for k in neighbours + entry.related if k not in seen]
            choices = [self.entries[k] for k in neighbours if k in self.entries]
            if not choices:
                break
            following = self.random.choices(choices, [weight(e) ** 2 for e in choices])[0]
            if entry.part_of_speech == "noun" and following.key in entry.broader:
                parts.append(self.writer.classify(entry, term, following))
            entry, term = following, following.terms[0]
            parts.append(self.writer.describe(entry, term))
            seen.append(entry.key)
        return " ".join(parts)


def compose(dictionary: Dictionary, held_out: bool, size: int, seed: int) -> list[bytes]:
    """Documents of `size` bytes or a little more in all. Half end with byte 0."""
    composer = Composer(dictionary, held_out, seed)
    documents = []
    while size > 0:
        documents.append((composer.document() + composer.random.choice(("", "\0"))).encode())
        size -= len(documents[-1])
    return documents


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wordnet", type=Path, default=DEBIAN_WORDNET)
    parser.add_argument("--bytes", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    documents = compose(read_dictionary(args.wordnet), False, args.bytes, args.seed)
    print(b"".join(documents).replace(b"\0", b"").decode(), end="")


if __name__ == "__main__":
    main()
