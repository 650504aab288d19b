"""What each part of `default` adds on validation tasks: python -m benchmarks.accuracy.ablation --data DIR

No study of `firstseen reproduce` withholds these sets of labels, uses this seed, or thins its tables so.
KDDTest+ and CICDDoS2019 are not read.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from firstseen.openset.detector import classify, gate_scores
from firstseen.openset.evaluation import binary_scores
from firstseen.openset.training.custom import gate_trainer
from firstseen.openset.training.encoding import Encoding
from firstseen.openset.training.fitting import Fitting
from firstseen.openset.training.parts import Examples, Run
from firstseen.openset.training.recipes import build, load_recipe
from firstseen.openset.training.splits import group_numbers
from firstseen.rows import BENIGN
from firstseen.sources.tables.table import Table
from firstseen.studies import datasets
from firstseen.studies.density import learn_candidates
from firstseen.studies.methods import fit_recipe

SEED = 100
BUDGETS = np.array([0.003, 0.006, 0.01, 0.015, 0.02, 0.03])
OTHER_GATES = {
    "rivals without midpoints": {"part": "rivals", "between": 0.0},
    "tree-doubt for rivals": {"part": "tree-doubt"},
    "doubt for rivals": {"part": "doubt"},
    "gaussians for rivals": {"part": "gaussians"},
}
RARITIES = (0.1, 0.4, 0.7, 1.0)
WITHHELD = {
    "CIC corrected": [
        ("FTP-Patator", "Botnet", "Web Attack - Brute Force"),
        ("SSH-Patator", "Portscan", "Web Attack - XSS", "Infiltration"),
        ("FTP-Patator", "Portscan", "Web Attack - SQL Injection"),
        ("SSH-Patator", "Botnet", "Heartbleed"),
    ],
    "CIC original": [
        ("DoS Hulk", "PortScan", "FTP-Patator"),
        ("DoS GoldenEye", "DoS slowloris", "SSH-Patator"),
    ],
    "KDDTrain+": [
        ("satan", "guess_passwd", "ipsweep", "back"),
        ("portsweep", "nmap", "warezclient", "buffer_overflow"),
    ],
    "UNSW-NB15": [("Reconnaissance", "Generic", "Shellcode")],
}


def tasks(folder):
    """The data set's name, the rows to train on, and fresh known rows with the withheld ones."""
    tables = (
        (datasets.corrected_2017(folder), 1),
        (datasets.require(folder, "all-days-sample", "all-days-sample.csv of CICIDS2017"), 1),
        (datasets.kdd_train(folder), 3),
        (datasets.unsw_nb15(folder), 3),
    )
    for (name, sets), (table, one_in) in zip(WITHHELD.items(), tables, strict=True):
        for withheld in sets:
            known, fresh = datasets.split(datasets.without(table, *withheld)[::one_in], 5, SEED)
            yield name, known, Table.concatenate([fresh, datasets.only(table, *withheld)])


def novelties(known, test):
    """Trains every gate once, and calibrates each choice of them."""
    recipe = load_recipe("default")
    gates, own = (*recipe.gates, *OTHER_GATES.values()), list(range(len(recipe.gates)))
    classes, labels = np.unique(known.labels, return_inverse=True)
    groups = group_numbers(known.rows, None)
    encoder = Encoding().fit(known.rows, groups)
    examples = Examples(known.rows, encoder.encode(known.rows), labels, groups, tuple(classes), encoder)
    trainers = build("classifier", recipe.classifier).fit, tuple(map(gate_trainer, gates))
    fitted = Fitting(*trainers, None, recipe.folds).fit(examples, Run(SEED))
    classified, _ = classify(fitted.classifier, None, examples.classes, test.rows, encoder.encode(test.rows))
    scores, names = gate_scores(fitted.gates, classified), [gate["part"] for gate in gates]
    choices = {"default": own, "not pooled": own}
    choices |= {name: [i, *own[1:]] for i, name in enumerate(OTHER_GATES, len(own))}
    choices |= {f"without {names[i]}": [j for j in own if j != i] for i in own}
    choices |= {f"{names[i]} alone": [i] for i in own}
    for name, chosen in choices.items():
        fewer = replace(recipe, gates=tuple(gates[i] for i in chosen), pooled=name != "not pooled")
        calibration = replace(fitted, scores=fitted.scores[chosen]).panel(examples, fewer).calibration
        yield name, calibration.novelty(scores[chosen], classified.looks_benign)


def print_gates(folder):
    columns = [*WITHHELD, "all", "all, at 0.01", "benign rejected, at 0.01"]
    table = defaultdict(lambda: defaultdict(list))
    for source, known, test in tasks(folder):
        for name, novelty in novelties(known, test):
            rejected, cells = novelty[:, None] > -np.log10(BUDGETS), table[name]
            cells[columns[-1]].append(rejected[test.labels == BENIGN][:, BUDGETS == 0.01].mean())
            for label in np.setdiff1d(test.labels, known.labels):
                shares = rejected[test.labels == label].mean(axis=0)
                cells[source].append(shares)
                cells["all"].append(shares)
                cells["all, at 0.01"].append(shares[BUDGETS == 0.01])
    print("| Gates |", " | ".join(columns), "|\n|---|" + "--:|" * len(columns))
    for name, cells in table.items():
        print(f"| {name} |", " | ".join(f"{100 * np.mean(cells[column]):.1f}" for column in columns), "|")


def print_lessons(folder):
    """F1 on a withheld attack and benign rows, after the candidates of their other half are learned."""
    sources = (
        (
            datasets.kdd_train(folder),
            ("neptune", "smurf", "back"),
            ("satan", "ipsweep", "nmap", "warezclient"),
        ),
        (datasets.unsw_nb15(folder), ("DoS", "Exploits"), ("Generic", "Reconnaissance")),
    )
    print("\n| Attack |", " | ".join(f"rarity {rarity}" for rarity in RARITIES), "|")
    print("|---|" + "--:|" * len(RARITIES))
    for table, attacks, withheld in sources:
        known, fresh = datasets.split(datasets.only(table, BENIGN, *attacks)[::5], 3, SEED)
        first = fit_recipe("default", datasets.binary(known), SEED)
        for label in withheld:
            later = Table.concatenate([datasets.only(fresh, BENIGN)[::2], datasets.only(table, label)[:1500]])
            met, test = datasets.split(datasets.binary(later), 2, SEED)
            cells = []
            for rarity in RARITIES:
                settings = first.settings | {"update": first.settings["update"] | {"rarity": rarity}}
                model, *_ = learn_candidates(replace(first, settings=settings), known, met, SEED)
                cells.append(
                    binary_scores(test.labels != BENIGN, model.judge(test.rows).nearest != BENIGN)["f1"]
                )
            print(f"| {label} |", " | ".join(f"{100 * cell:.1f}" for cell in cells), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data
    print_gates(folder)
    print_lessons(folder)


if __name__ == "__main__":
    main()
