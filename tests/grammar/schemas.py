"""Over two hundred varied schemas with bounded strings and arrays, each with valid instances."""

import datetime
import enum
import ipaddress
import random
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BaseModel, Field

Maker = Callable[[], Any]
Drawn = tuple[dict[str, Any], Maker]

NAMES = ["id", "name", "names", "type", "größe", "名前", "a b", 'say "x"', "items", "$ref", "x/y"]
PATTERNS = {
    r"^[A-Z]{2}-\d{3}$": ["AB-123", "ZZ-000"],
    r"^#[0-9a-fA-F]{6}$": ["#00ffAA"],
    r"^(yes|no|n/a)$": ["yes", "n/a"],
    r"^\w{1,6}(\.\w{1,3})?$": ["a_1", "file.txt"],
    r'^"[^"\s]{0,4}"$': ['""', '"é\\"'],
    r"\d": ["a1b", "7"],
}
FORMATS = {
    "date": ["2024-02-29", "1999-12-31"],
    "time": ["23:59:59Z", "00:00:00.25-08:00"],
    "date-time": ["2026-01-31T12:00:00+01:00"],
    "uuid": ["123e4567-e89b-12d3-a456-426614174000"],
    "ipv4": ["192.0.2.1"],
    "ipv6": ["2001:db8::1"],
    "email": ["a.b@c.org"],
}


@dataclass
class Case:
    schema: dict[str, Any]
    instances: list[Any]
    model: type[BaseModel] | None = None


class Generator:
    """Each method draws a schema, and a function that draws an instance of it."""

    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)

    def any_of(self, schema: dict[str, Any], values: list[Any]) -> Drawn:
        return schema, lambda: self.rng.choice(values)

    def string(self) -> Drawn:
        least = self.rng.randint(0, 3)
        most = least + self.rng.randint(0, 12)
        schema = {"type": "string", "minLength": least, "maxLength": most}
        letters = 'ab "\\/\n\x01é龘🦆'
        return schema, lambda: "".join(self.rng.choices(letters, k=self.rng.randint(least, most)))

    def pattern(self) -> Drawn:
        pattern = self.rng.choice(list(PATTERNS))
        return self.any_of(
            {"type": "string", "pattern": pattern, "maxLength": 10}, PATTERNS[pattern]
        )

    def formatted(self) -> Drawn:
        name = self.rng.choice(list(FORMATS))
        bound = {"maxLength": 20} if name == "email" else {}
        return self.any_of({"type": "string", "format": name} | bound, FORMATS[name])

    def integer(self) -> Drawn:
        least = self.rng.randint(-2000, 2000)
        most = least + self.rng.choice([1, 9, 500, 10**12])
        schema = {"type": "integer", "minimum": least, "exclusiveMaximum": most + 1}
        return self.any_of(schema, [least, most, self.rng.randint(least, most)])

    def number(self) -> Drawn:
        least = round(self.rng.uniform(-50, 50), self.rng.randint(0, 3))
        most = least + self.rng.choice([0.5, 100])
        schema = {"type": "number", "exclusiveMinimum": least, "maximum": most}
        return self.any_of(schema, [most, self.rng.uniform(least, most)])

    def plain(self) -> Drawn:
        values = self.rng.sample(["red", "re", "é\n", 1, 10, 2.5, None, True, [1], {"k": "v"}], 4)
        return self.rng.choice(
            [
                self.any_of({"enum": values}, values),
                self.any_of({"const": values[0]}, values[:1]),
                self.any_of({"type": "boolean"}, [True, False]),
                self.any_of({"type": ["number", "null"]}, [None, -1, 0.5, 1e-9, 3e30]),
                self.any_of({"type": "integer", "multipleOf": 5}, [0, -15, 1005]),
                self.any_of({"$ref": "#/$defs/list"}, [None, {"next": {"next": None}}]),
            ]
        )

    def array(self, depth: int) -> Drawn:
        item, make = self.value(depth)
        first = [self.value(0) for _ in range(self.rng.choice([0, 0, 2]))]
        least = self.rng.randint(0, 2)
        most = least + self.rng.randint(0, 2)
        schema = {"type": "array", "items": item, "minItems": least, "maxItems": most}
        if first:
            schema["prefixItems"] = [each for each, _ in first]
        makers = [each for _, each in first] + [make] * most
        return schema, lambda: [each() for each in makers[: self.rng.randint(least, most)]]

    def record(self, depth: int) -> Drawn:
        members = {
            name: self.value(depth) for name in self.rng.sample(NAMES, self.rng.randint(1, 4))
        }
        more = self.rng.random() < 0.15
        required = [name for name in members if more or self.rng.random() < 0.6]
        properties = {name: schema for name, (schema, _) in members.items()}
        schema = {"type": "object", "properties": properties, "required": required}
        if more:
            schema["additionalProperties"] = {"type": "boolean"}
            schema |= {"propertyNames": {"maxLength": 8}, "maxProperties": len(members) + 2}
        elif self.rng.random() < 0.5:
            schema["additionalProperties"] = False

        def make() -> dict[str, Any]:
            present = [name for name in members if name in required or self.rng.random() < 0.5]
            return {name: members[name][1]() for name in present} | ({"nam": True} if more else {})

        return schema, make

    def union(self, depth: int) -> Drawn:
        options = [self.value(depth) for _ in range(self.rng.randint(2, 3))]
        return {"anyOf": [schema for schema, _ in options]}, lambda: self.rng.choice(options)[1]()

    def value(self, depth: int) -> Drawn:
        if depth > 0 and self.rng.random() < 0.5:
            return self.rng.choice([self.array, self.record, self.union])(depth - 1)
        scalars = [self.string, self.pattern, self.formatted, self.integer, self.number]
        return self.rng.choice([*scalars, self.plain, self.plain])()

    def case(self) -> Case:
        schema, make = self.record(2) if self.rng.random() < 0.7 else self.value(3)
        link = {"type": "object", "properties": {"next": {"$ref": "#/$defs/list"}}}
        definitions = {"$defs": {"list": {"anyOf": [{"type": "null"}, link]}}}
        return Case(schema | definitions, [make() for _ in range(5)])


Short = Annotated[str, Field(max_length=8)]


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(ge=0, le=9)


class Dog(BaseModel):
    kind: Literal["dog"]
    colour: Colour = Field(Colour.RED, description="Of its coat")


class Tree(BaseModel):
    label: Short
    children: list["Tree"] = Field(default_factory=list, max_length=1)


FIELDS: list[tuple[Any, Any]] = [
    (Short, "é\n"),
    (Short | None, None),
    (Annotated[float, Field(gt=0, le=1)], 0.25),
    (pydantic.PositiveInt, 7),
    (bool, True),
    (Colour, "green"),
    (datetime.date, "2024-02-29"),
    (datetime.datetime, "2024-02-29T01:02:03Z"),
    (uuid.UUID, FORMATS["uuid"][0]),
    (ipaddress.IPv4Address, "192.0.2.1"),
    (tuple[int, Short], [1, "a"]),
    (Annotated[dict[Colour, bool], Field(max_length=2)], {"red": True}),
    (Annotated[Cat | Dog, Field(discriminator="kind")], {"kind": "dog"}),
    (Tree, {"label": "a", "children": [{"label": "b"}]}),
]


def random_model(rng: random.Random, depth: int) -> tuple[type[BaseModel], dict[str, Any]]:
    fields = rng.sample(FIELDS, rng.randint(1, 3))
    if depth > 0:
        inner: Any
        inner, value = random_model(rng, depth - 1)
        listed = Annotated[list[inner], Field(max_length=2)]
        fields.append(rng.choice([(inner, value), (listed, [value])]))
    definitions: dict[str, Any] = {f"f{i}": (kind, ...) for i, (kind, _) in enumerate(fields)}
    model = pydantic.create_model(f"Level{depth}", **definitions)
    return model, {f"f{i}": value for i, (_, value) in enumerate(fields)}


def all_cases() -> list[Case]:
    cases = [Generator(seed).case() for seed in range(170)]
    for seed in range(40):
        model, value = random_model(random.Random(seed), 1 + seed % 2)
        instance = model.model_validate(value).model_dump(mode="json")
        cases.append(Case(model.model_json_schema(), [instance], model))
    return cases
