"""Made-up labelled rows, and recipes that are small enough for tests."""

from dataclasses import replace
from functools import cache

import numpy as np

from firstseen.openset.training.recipes import Recipe, load_recipe
from firstseen.openset.training.train import train
from firstseen.rows import BENIGN, Rows, Schema

SCHEMA = Schema(
    "made",
    ("packet_rate", "packet_size", "answered_share", "age", "senders"),
    ("protocol", "state", "reflector"),
    hierarchy=("protocol", "state"),
)
BOUND = replace(SCHEMA, binding=("protocol", "state", "reflector"))

KINDS = {
    "web": ((40, 700, 0.9, 30, 5), ("tcp", "open", "none")),
    "lookups": ((300, 90, 0.8, 1, 60), ("udp", "open", "none")),
    "syn-flood": ((9000, 60, 0.02, 1, 4000), ("tcp", "syn", "none")),
    "dns-amplification": ((20000, 1400, 0.02, 3, 700), ("udp", "unanswered", "53")),
    "slow": ((2, 300, 0.3, 9000, 1), ("tcp", "open", "none")),
    "jumbo": ((900, 60000, 0.4, 8, 30), ("udp", "open", "none")),
}
KNOWN = {"web": BENIGN, "lookups": BENIGN, "syn-flood": "syn-flood", "dns-amplification": "dns-amplification"}

PLAIN = Recipe(
    classifier={"part": "mlp", "least_steps": 300, "epochs": 1, "blank": {"reflector": 0.3, "state": 0.1}},
    gates=({"part": "gaussians"}, {"part": "doubt"}),
    update={"part": "distillation", "added_units": 8, "steps_per_epoch": 30},
)


def made(kind, count, seed=0, schema=SCHEMA, faster=1, **categories):
    random = np.random.default_rng([seed, list(KINDS).index(kind)])
    centre, usual = KINDS[kind]
    numbers = np.array(centre) * np.exp(random.normal(0, (0.3, 0.1, 0.05, 0.2, 0.2), (count, len(centre))))
    numbers[:, 0] *= faster
    values = [categories.get(name, value) for name, value in zip(schema.categorical, usual, strict=True)]
    cells = np.column_stack([np.broadcast_to(value, count) for value in values])
    return Rows(schema, numbers.astype(np.float32), cells)


def known(count, seed=0, schema=SCHEMA):
    """`count` rows of each known kind, with their labels."""
    rows = Rows.concatenate([made(kind, count, seed, schema) for kind in KNOWN])
    return rows, np.repeat(list(KNOWN.values()), count)


def small(name):
    recipe = load_recipe(name)
    if name == "sgan":
        classifier = recipe.classifier | {"least_steps": 100, "epochs": 1, "channels": [4, 8]}
        return replace(recipe, classifier=classifier, update=recipe.update | {"steps_per_epoch": 10})
    if name == "stagewise":
        return replace(recipe, gates=(recipe.gates[0] | {"steps": 200},))
    if name == "default":
        network = {"hidden": [32], "least_steps": 200, "epochs": 1}
        return replace(recipe, folds=2, classifier=recipe.classifier | {"network": network})
    return replace(recipe, classifier=recipe.classifier | {"least_steps": 300})


@cache
def plain_detector(schema=SCHEMA):
    return train(*known(400, schema=schema), PLAIN)


def share(detector, rows, verdict):
    return np.mean(detector.judge(rows).verdict == verdict)
