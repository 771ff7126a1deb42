"""Composes the demo model's documents: short essays and conversations that wander through WordNet.

Run it to read a few.
"""

import argparse
import zlib
from pathlib import Path
from random import Random

from sentences import ANIMAL, ARTIFACT, BODY, FOOD, NATURE, PLANT, Writer
from wordnet import PARTS_OF_SPEECH, WORD, Dictionary, Entry, read_dictionary

DEBIAN_WORDNET = Path("/usr/share/wordnet")
HELD_OUT_ONE_IN = 40
CONVERSATION_SHARE = 0.4
SMALL_TALK_SHARE = 0.02
# The model has room to learn only some thousands of definitions, so these get most of the text.
COMMON_WORDS = 8000
COMMON_SHARE = 0.6
EVERYDAY_CATEGORIES = {ANIMAL, ARTIFACT, BODY, FOOD, NATURE, PLANT}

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


Topic = tuple[Entry, str]


def familiarity(dictionary: Dictionary, entry: Entry, term: str) -> float:
    """How often WordNet itself uses a term. Things that can be pointed at count for more."""
    uses = [dictionary.uses[term, part] + 0.1 for part in PARTS_OF_SPEECH]
    own = uses[PARTS_OF_SPEECH.index(entry.part_of_speech)]
    count = own + (dictionary.mentions[term] + dictionary.mentions[term + "s"]) * own / sum(uses)
    if entry.part_of_speech != "noun":
        return count / 2
    return count * (10 if entry.category in EVERYDAY_CATEGORIES else 1)


def is_mostly_noun(dictionary: Dictionary, term: str) -> bool:
    uses = [dictionary.uses[term, part] for part in PARTS_OF_SPEECH]
    return uses[0] > 2 * sum(uses[1:])


def common_topics(dictionary: Dictionary) -> list[Topic]:
    topics = [(entry, term) for entry in dictionary.entries.values() for term in entry.terms]
    return sorted(topics, key=lambda topic: -familiarity(dictionary, *topic))[:COMMON_WORDS]


class Composer:
    """Writes documents from the entries on one side of the split. No common word is held out."""

    def __init__(self, dictionary: Dictionary, held_out: bool, seed: int) -> None:
        self.random = Random(seed)
        self.writer = Writer(dictionary, self.random)
        common = common_topics(dictionary)
        by_key = {entry.key: (entry, term) for entry, term in reversed(common)}
        rare = {
            key: (entry, entry.terms[0])
            for key, entry in dictionary.entries.items()
            if key not in by_key and (zlib.crc32(key.encode()) % HELD_OUT_ONE_IN == 0) == held_out
        }
        self.rare = list(rare.values())
        self.common = self.rare if held_out else common

        # A paragraph moves on to a related entry or to a common noun in a definition. It never
        # goes from a common word to a rare one, which the model would have to invent.
        nouns = {term: (e, term) for e, term in common if e.part_of_speech == "noun"}
        nouns = {term: topic for term, topic in nouns.items() if is_mostly_noun(dictionary, term)}
        self.neighbours: dict[str, list[Topic]] = {}
        for key, (entry, _) in (by_key | rare).items():
            near = [rare[k] for k in entry.related if k in rare and key in rare]
            if not held_out:
                near += [by_key[k] for k in entry.related if k in by_key]
                near += [nouns[word] for word in WORD.findall(entry.definition) if word in nouns]
            self.neighbours[key] = near

    def document(self) -> str:
        seen: set[str] = set()
        if self.random.random() < CONVERSATION_SHARE:
            return "".join(self._exchange(seen) for _ in range(self.random.randint(2, 6)))
        return "".join(
            self._paragraph(*self._topic(), self.random.randint(2, 4), seen) + "\n\n"
            for _ in range(self.random.randint(2, 5))
        )

    def _exchange(self, seen: set[str]) -> str:
        if self.random.random() < SMALL_TALK_SHARE:
            questions, answer = self.random.choice(SMALL_TALK)
            question = self.random.choice(questions)
        else:
            entry, term = self._topic()
            question = self.writer.question(entry, term)
            answer = self._paragraph(entry, term, self.random.choice((1, 1, 2)), seen)
        return f"User: {question}\n\nAssistant: {answer}\n\n"

    def _topic(self) -> Topic:
        return self.random.choice(self.common if self.random.random() < COMMON_SHARE else self.rare)

    def _paragraph(self, entry: Entry, term: str, length: int, seen: set[str]) -> str:
        """Describes up to `length` entries, moving on only to those that are not yet `seen`."""
        parts = []
        near: list[Topic] = []
        for _ in range(length):
            parts.append(self.writer.describe(entry, term))
            seen.add(entry.key)
            near = [
                topic for topic in near + self.neighbours[entry.key] if topic[0].key not in seen
            ]
            if not near:
                break
            entry, term = self.random.choice(near)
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
