"""Reads WordNet's database files, keeping the entries that make plain, polite sentences."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

PARTS_OF_SPEECH = ("noun", "verb", "adj", "adv")

# Usage domains: disparagement, ethnic slur, obscenity and slang.
RUDE_USAGES = {"06717170", "06718862", "07124340", "07157273"}
RUDE_TEXT = re.compile(
    r"(?<!either )sex|intercourse|offensive|obscen|vulgar|derogat|disparag|pejorat|slang|slur"
    r"|erotic|porn|prostitut"
    r"|genital|penis|vagina|\banus|\brap(e|ed|ist)\b|negr|\bnigg|nazi|suicid|retard|whore|bitch"
    r"|bastard|masturb|copulat|\bgypsy|shit|fuck|black (person|people|man|woman)|\bjews?\b"
)
WORD = re.compile(r"\b[a-z]+")
PLAIN_TERM = re.compile(r"[a-z][a-z -]{1,22}[a-z]")
PLAIN_TEXT = re.compile(r"[A-Za-z][A-Za-z0-9 ,'-]{2,160}[a-z?!]")
# A noun that some gloss uses after "a" or "an", as the last word of its phrase, can be counted.
COUNTED_NOUN = re.compile(r"\ban? ([a-z]+)(?=[;\")]| (?:of|that|in|for|to|with|or)\b|\s*$)")
# Nouns whose everyday sense is not the one that WordNet numbers 1 (model-labelled).
EVERYDAY_SENSES = {
    word: sense
    for sense, words in {
        2: "banana chess chicken church cloud dolphin donkey glove hammer heart leopard lobster "
        "oak octopus plant queen salt table tiger turtle whale saw",
        3: "cake cherry kite peach shrimp television",
        4: "plate",
        5: "crane time",
        8: "ring",
        9: "seal",
    }.items()
    for word in words.split()
}


@dataclass(frozen=True)
class Entry:
    """One meaning, with the terms whose commonest meaning it is."""

    key: str
    part_of_speech: str
    category: int  # The number of WordNet's lexicographer file: 5 holds animals, 20 plants.
    terms: list[str]
    definition: str
    remarks: list[str]
    examples: list[str]
    related: list[str]  # Keys of entries, not all of which are kept.


@dataclass(frozen=True)
class Dictionary:
    entries: dict[str, Entry]
    counted_nouns: set[str]
    uses: Counter[tuple[str, str]]  # By term and part of speech, in WordNet's tagged texts.
    mentions: Counter[str]  # By word, in the glosses.


def records(path: Path) -> list[str]:
    """The lines of a database file, without the licence at its top."""
    return [line for line in path.read_text().splitlines() if not line.startswith(" ")]


def terms_by_first_sense(folder: Path, part: str) -> dict[str, set[str]]:
    terms: dict[str, set[str]] = defaultdict(set)
    for line in records(folder / f"index.{part}"):
        fields = line.split()
        sense = EVERYDAY_SENSES.get(fields[0], 1) if part == "noun" else 1
        terms[fields[sense - 1 - int(fields[2])]].add(fields[0])
    return terms


def tagged_uses(folder: Path) -> Counter[tuple[str, str]]:
    uses: Counter[tuple[str, str]] = Counter()
    parts = dict(zip("12345", (*PARTS_OF_SPEECH, "adj"), strict=True))
    for line in records(folder / "cntlist.rev"):
        key, _, count = line.split()
        term, kind = key.split("%")
        uses[term, parts[kind[0]]] += int(count)
    return uses


def parse_entry(line: str, part: str, first_senses: dict[str, set[str]]) -> Entry | None:
    head, gloss = line.split(" | ", 1)
    fields = head.split()
    offset, end = fields[0], 4 + 2 * int(fields[3], 16)
    words = [word.split("(")[0] for word in fields[4:end:2]]
    words = [word for word in words if word in first_senses[offset]]
    terms = [term for word in words if PLAIN_TERM.fullmatch(term := word.replace("_", " "))]
    links = [fields[i : i + 2] for i in range(end + 1, end + 1 + 4 * int(fields[end]), 4)]

    explanation = re.sub(r"\s*\([^)]*\)", "", gloss.split('"')[0])
    explanation = re.sub(r"\be\.g\.,? ?|,? etc\.?", "", explanation)
    definition, *remarks = (clause.strip(" :,") for clause in re.split("[;:]", explanation))
    rude = RUDE_TEXT.search(" ".join([*fields[4:end:2], gloss]).lower()) or any(
        target in RUDE_USAGES for _, target in links
    )
    if rude or not terms or not PLAIN_TEXT.fullmatch(definition):
        return None
    return Entry(
        key=part + offset,
        part_of_speech=part,
        category=int(fields[1]),
        terms=terms,
        definition=definition,
        remarks=[text for text in remarks if PLAIN_TEXT.fullmatch(text)],
        examples=[text for text in re.findall(r'"([^"]*)"', gloss) if PLAIN_TEXT.fullmatch(text)],
        related=[part + target for kind, target in links if kind in ("@", "~", "&")],
    )


def read_dictionary(folder: Path) -> Dictionary:
    mentions: Counter[str] = Counter()
    entries: dict[str, Entry] = {}
    counted_nouns: set[str] = set()
    for part in PARTS_OF_SPEECH:
        first_senses = terms_by_first_sense(folder, part)
        for line in records(folder / f"data.{part}"):
            gloss = line.split(" | ", 1)[1]
            counted_nouns.update(COUNTED_NOUN.findall(gloss))
            mentions.update(WORD.findall(gloss))
            if entry := parse_entry(line, part, first_senses):
                entries[entry.key] = entry
    return Dictionary(entries, counted_nouns, tagged_uses(folder), mentions)
