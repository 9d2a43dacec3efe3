"""Seeded random serQ programs. `python generate.py N` prints the program of seed N."""

import random
import re
import sys
from dataclasses import dataclass

import engines
import pairs
import stations
from dice import Dice

KINDS = (stations.program, stations.program, engines.single, engines.family, engines.split)
TOKEN = re.compile(r'"[^"]*"|\d[\d.]*(?:e-?\d+)?|\w+|[<>=!]=|&&|\|\||\S')


@dataclass(frozen=True)
class Case:
    seed: int
    source: str
    settings: dict[str, int]
    features: frozenset[str]
    # With one, the two texts are serQ 0.1.6.
    workload: str | None = None


def case(seed: int, as_pair: bool = False) -> Case:
    dice = Dice(seed)
    body = KINDS[seed % len(KINDS)](dice)
    lines = [" ".join(line.split()) for line in body.splitlines() if line.strip()]
    source = "\n".join(['use "std/share";', 'use "std/kvt";', "fn main() {", *lines, "}"])
    settings = {"seed": seed, "horizon": dice.choice([20, 40, 60]), "warmup": dice.choice([0, 0, 5])}
    source, workload = pairs.split(source, dice) if as_pair else (source, None)
    return Case(seed, source, settings, frozenset(dice.features), workload)


def mutant(seed: int, as_pair: bool = False) -> Case:
    """A program with one slip of the kind that people make: a word or a statement lost, doubled or wrong."""
    original, dice = case(seed, as_pair), random.Random(-seed)
    source = original.source
    tokens = list(TOKEN.finditer(source, source.index("{")))
    words = [token for token in tokens if token[0][0].isalnum()]
    statements = list(re.finditer(r"(?<=[;{}])[^;{}]+;", source))
    target, text = dice.choice(
        [
            (dice.choice(tokens), ""),
            (dice.choice(words), dice.choice(words)[0]),
            (dice.choice([word for word in words if word[0][0].isdigit()]), dice.choice(words)[0]),
            (dice.choice(statements), ""),
            (dice.choice(statements), dice.choice(statements)[0].replace("\n", " ")),
        ]
    )
    slipped = source[: target.start()] + text + source[target.end() :]
    return Case(seed, slipped, original.settings, frozenset(), original.workload)


if __name__ == "__main__":
    printed = case(int(sys.argv[1]))
    print("//", *(f"--{name} {value}" for name, value in printed.settings.items()))
    print(printed.source)
