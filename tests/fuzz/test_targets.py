"""Run every fuzz target on seeded input. For a real campaign, install atheris and run a target as a module."""

import importlib
import random
from pathlib import Path

import pytest


def mutate(data, rng, seeds):
    for _ in range(rng.randint(1, 4)):
        start = rng.randint(0, len(data))
        end = min(len(data), start + rng.choice([0, 1, 1, 4, 40]))
        donor = rng.choice(seeds)
        cut = rng.randint(0, len(donor))
        data = data[:start] + rng.choice([b"", rng.randbytes(1), donor[cut : cut + rng.randint(1, 20)]]) + data[end:]
    return data


@pytest.mark.parametrize("name", sorted(path.stem for path in Path(__file__).parent.glob("fuzz_*.py")))
def test_a_target_survives_its_seeds_and_their_mutations(name):
    target, rng = importlib.import_module(f"tests.fuzz.{name}"), random.Random(name)
    seeds = [seed if isinstance(seed, bytes) else seed.encode() for seed in target.SEEDS]
    noise = [rng.randbytes(rng.randint(0, 64)) for _ in range(100)]
    for data in seeds + noise + [mutate(rng.choice(seeds), rng, seeds) for _ in range(500)]:
        try:
            target.one_input(data)
        except Exception as error:
            error.add_note(f"input: {data!r}")
            raise
