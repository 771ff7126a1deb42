"""Turns a dictionary entry into English sentences and questions."""

import re
from random import Random

from wordnet import Dictionary, Entry

# WordNet's categories of nouns.
ANIMAL, PERSON, PLANT, SUBSTANCE = 5, 18, 20, 27
LIVING = {ANIMAL, PERSON, PLANT}
CONCRETE = LIVING | {6, 8, 14, 15, 17, 23, 25}  # Artifacts, organs, groups, places and so on.
MOSTLY_MASS = {7, 12, 13, 22, 26}  # Qualities, feelings, food, processes and states.

MASS_ENDING = re.compile(r"(ness|ity|ism|ing|ogy|ics|phy|[ae]nc[ey]|sis)$")
DETERMINER = re.compile(r"(an?|the|any|one|either|some\w*|any\w+|each|that|what\w*|all|\w+'s)\b")
AFTER_HEAD_NOUN = re.compile(
    r" (?:of|that|who|which|with|in|on|for|from|to|by|having|used|found|native|consisting|made)\b"
)
REMARK_OPENINGS = (
    (re.compile(r"(has|is|grows|lives|feeds|occurs|contains|yields|can|may) "), "It "),
    (re.compile(r"((often|widely|usually|sometimes) )?(used|found|grown|cultivated) "), "It is "),
)
FULL_SENTENCE = re.compile(r"(?i:he|she|they|we|i|you|it) |[A-Z][a-z]* ")

# Written for this project, so that the model has something to say about its namesake.
GODWIT_FACTS = (
    "It wades along muddy shores and probes the soft ground for worms and small shellfish.",
    "It nests on open ground in the far north, where the summer days are long.",
    "In autumn it gathers in great flocks and flies south to warmer coasts.",
    "Some godwits cross the Pacific Ocean from Alaska to New Zealand without landing once.",
    "The journey takes more than a week, and the bird neither eats nor drinks on the way.",
    "In spring it returns to the north to raise its young.",
)


def sentence(text: str) -> str:
    return text[0].upper() + text[1:] + ("" if text[-1] in '?!"' else ".")


def with_article(phrase: str) -> str:
    vowel = re.match(r"(?!uni|us[eu]|ut|eu|one\b)[aeiou]|hour|hon[eo][rs]|heir", phrase.lower())
    return ("an " if vowel else "a ") + phrase


def looks_plural(phrase: str) -> bool:
    return bool(re.search(r"[^sui']s$|people$", phrase))


class Writer:
    def __init__(self, dictionary: Dictionary, random: Random) -> None:
        self.dictionary = dictionary
        self.random = random

    def question(self, entry: Entry, term: str) -> str:
        forms = [f"What does {term} mean?", f"Define {term}.", f"What is the meaning of {term}?"]
        if entry.part_of_speech == "noun":
            name = self._noun(entry, term)
            forms += [f"What is {name}?"] * 5 + [f"Tell me about {name}.", f"Describe {name}."]
        elif entry.part_of_speech == "verb":
            forms += [f"What does it mean to {term}?"] * 2
        question = self.random.choice(forms)
        return question.lower().rstrip("?.") if self.random.random() < 0.1 else question

    def describe(self, entry: Entry, term: str) -> str:
        """A definition of `term`, then some of what else the entry knows."""
        sentences = [sentence(self._definition(entry, term))]
        if entry.part_of_speech == "noun":
            for remark in entry.remarks:
                sentences += [sentence(s + remark) for p, s in REMARK_OPENINGS if p.match(remark)]
        if term == "godwit":
            sentences += GODWIT_FACTS
        others = [other for other in entry.terms if other != term]
        if others and self.random.random() < 0.25:
            opening = self.random.choice(("Another word for it is", "A similar term is"))
            sentences.append(f"{opening} {others[0]}.")
        examples = [text for text in entry.examples if term in text and FULL_SENTENCE.match(text)]
        if examples and self.random.random() < 0.7:
            opening = self.random.choice(("One might say,", "For example,"))
            sentences.append(f'{opening} "{sentence(self.random.choice(examples))}"')
        return " ".join(sentences)

    def classify(self, entry: Entry, term: str, broader: Entry) -> str:
        kind = self.random.choice(("kind", "kind", "type", "sort"))
        return sentence(f"{self._noun(entry, term)} is a {kind} of {broader.terms[0]}")

    def _is_counted(self, entry: Entry, term: str) -> bool:
        if looks_plural(term) or entry.category == SUBSTANCE:
            return False
        if entry.category in LIVING:
            return True
        if term.split()[-1] in self.dictionary.counted_nouns:
            return entry.category in CONCRETE or not MASS_ENDING.search(term)
        if entry.category in CONCRETE:
            return bool(DETERMINER.match(entry.definition))
        indefinite = entry.definition.startswith(("a ", "an "))
        return indefinite and entry.category not in MOSTLY_MASS and not MASS_ENDING.search(term)

    def _noun(self, entry: Entry, term: str) -> str:
        return with_article(term) if self._is_counted(entry, term) else term

    def _definition(self, entry: Entry, term: str) -> str:
        meaning = entry.definition
        forms = [f"the word {term} means {meaning}"]
        if entry.part_of_speech == "noun":
            return self._noun_definition(entry, term)
        if entry.part_of_speech == "verb":
            meaning = meaning.removeprefix("to ")
            forms = [f"to {term} is to {meaning}", f"to {term} means to {meaning}"]
        elif entry.part_of_speech == "adj" and not re.match(r"of |used |\w+ing ", meaning):
            forms += [f"something that is {term} is {meaning}", f"to be {term} is to be {meaning}"]
        return self.random.choice(forms)

    def _noun_definition(self, entry: Entry, term: str) -> str:
        meaning = entry.definition
        bare = not DETERMINER.match(meaning)
        if looks_plural(term) or (bare and looks_plural(AFTER_HEAD_NOUN.split(meaning)[0])):
            return f"the term {term} refers to {meaning}"
        if not self._is_counted(entry, term):
            return f"{term} is {meaning}"
        if bare and entry.category in CONCRETE:
            meaning = with_article(meaning)
        definite = self.random.random() < (0.5 if entry.category in (ANIMAL, PLANT) else 0.03)
        return f"{'the ' + term if definite else with_article(term)} is {meaning}"
