"""Turns a dictionary entry into English sentences and questions."""

import re
from random import Random

from wordnet import Dictionary, Entry

# WordNet's categories of nouns.
ANIMAL, ARTIFACT, BODY, FOOD, NATURE, PERSON, PLANT, SUBSTANCE = 5, 6, 8, 13, 17, 18, 20, 27
LIVING = {ANIMAL, PERSON, PLANT}
CONCRETE = LIVING | {ARTIFACT, BODY, NATURE, 14, 15, 23, 25}  # Groups, places, units, shapes.
MOSTLY_MASS = {FOOD, 7, 12, 22, 26}  # Qualities, feelings, processes and states.

MASS_ENDING = re.compile(r"(ness|ity|ism|ing|ogy|ics|phy|[ae]nc[ey]|sis)$")
MASS_NOUN = re.compile(
    r"(ware|wear|ness|\b(cutlery|furniture|equipment|clothing|hosiery|tissue|material|matter|land"
    r"|food|meat|flesh|water|money|information|knowledge|time|music|love|rain|wind|sugar|cheese"
    r"|grass|herbage|transport|hair|blood|wine|beer|juice|soup|corn|wheat|art|history|energy"
    r"|jewelry|chess))$"
)
UNIQUE = {"earth", "internet", "moon", "sky", "sun", "universe", "world"}
DETERMINER = re.compile(r"(an?|the|any|one|either|some\w*|any\w+|each|that|what\w*|all|\w+'s)\b")
AFTER_HEAD_NOUN = re.compile(
    r" (?:of|that|who|which|with|in|on|for|from|to|by|having|used|found|native|consisting|made"
    r"|characterized|domesticated|provided|shaped|served|as|at)\b"
)
REMARK_OPENINGS = (
    (re.compile(r"(has|is|grows|lives|feeds|occurs|contains|yields|can|may) "), "It "),
    (re.compile(r"((often|widely|usually|sometimes) )?(used|found|grown|cultivated) "), "It is "),
)
FULL_SENTENCE = re.compile(r"(?i:he|she|they|we|i|you|it) |[A-Z][a-z]* ")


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

    def define(self, entry: Entry, term: str) -> str:
        return sentence(self._definition(entry, term))

    def describe(self, entry: Entry, term: str) -> str:
        """A definition of `term`, then some of what else the entry knows."""
        sentences = [self.define(entry, term)]
        if entry.part_of_speech == "noun":
            for remark in entry.remarks:
                sentences += [sentence(s + remark) for p, s in REMARK_OPENINGS if p.match(remark)]
        others = [other for other in entry.terms if other != term]
        if others and self.random.random() < 0.15:
            opening = self.random.choice(("Another word for it is", "A similar term is"))
            sentences.append(f"{opening} {others[0]}.")
        examples = [text for text in entry.examples if term in text and FULL_SENTENCE.match(text)]
        if examples and self.random.random() < 0.7:
            opening = self.random.choice(("One might say,", "For example,"))
            sentences.append(f'{opening} "{sentence(self.random.choice(examples))}"')
        return " ".join(sentences)

    def _is_counted(self, entry: Entry, term: str) -> bool:
        if looks_plural(term) or entry.category == SUBSTANCE or MASS_NOUN.search(term):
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
        if term in UNIQUE:
            return "the " + term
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
        head = AFTER_HEAD_NOUN.split(meaning)[0]
        if looks_plural(term):
            return f"the term {term} refers to {meaning}"
        if bare and looks_plural(head):
            if entry.category not in LIVING:
                return f"the term {term} refers to {meaning}"
            meaning, bare = "one of the " + meaning, False
        if not self._is_counted(entry, term):
            return f"{self._noun(entry, term)} is {meaning}"
        if bare and re.match(r"(tall|larg|small|long|high)est ", meaning):
            meaning = "the " + meaning
        elif bare and not MASS_NOUN.search(head):
            meaning = with_article(meaning)
        definite = entry.category in CONCRETE and self.random.random() < 0.25
        return f"{'the ' + term if definite else self._noun(entry, term)} is {meaning}"
