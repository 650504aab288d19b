"""`default`, its peers and its parts on validation tasks: python -m benchmarks.accuracy.ablation --data DIR

No study of `firstseen reproduce` withholds these sets of labels or uses these seeds. KDDTest+ and
CICDDoS2019 are not read. A figure is the share of a withheld label that is found at 1% false alarms.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from firstseen.openset.detector import classify, gate_scores
from firstseen.openset.training.custom import gate_trainer
from firstseen.openset.training.fitting import CrossFitter
from firstseen.openset.training.parts import TrainingRun
from firstseen.openset.training.recipes import build_part, load_recipe
from firstseen.studies import datasets
from firstseen.studies.peers import encoded_examples
from firstseen.studies.withheld import Task, matched_rejections, peer_novelties

FIRST_SEED = 200


def original_sample(folder):
    return datasets.require(folder, "all-days-sample", "all-days-sample.csv of CICIDS2017")


TASKS = (
    Task("CIC corrected", datasets.corrected_2017, ("FTP-Patator", "Botnet", "Web Attack - Brute Force")),
    Task("CIC corrected", datasets.corrected_2017,
         ("SSH-Patator", "Portscan", "Web Attack - XSS", "Infiltration")),
    Task("CIC corrected", datasets.corrected_2017, ("FTP-Patator", "Portscan", "Web Attack - SQL Injection")),
    Task("CIC corrected", datasets.corrected_2017, ("SSH-Patator", "Botnet", "Heartbleed")),
    Task("CIC original", original_sample, ("DoS Hulk", "PortScan", "FTP-Patator")),
    Task("CIC original", original_sample, ("DoS GoldenEye", "DoS slowloris", "SSH-Patator")),
    Task("KDDTrain+", datasets.kdd_train, ("satan", "guess_passwd", "ipsweep", "back"), 3),
    Task("KDDTrain+", datasets.kdd_train, ("portsweep", "nmap", "warezclient", "buffer_overflow"), 3),
    Task("UNSW-NB15", datasets.unsw_nb15, ("Reconnaissance", "Generic", "Shellcode"), 3),
)  # fmt: skip


def novelties(known, test, seed):
    """Trains every gate, and yields the name and the novelties of each variant of the recipe."""
    recipe, run = load_recipe("default"), TrainingRun(seed)
    examples = encoded_examples(known)
    trainers = tuple(map(gate_trainer, recipe.gates))
    fit_classifier = build_part("classifier", recipe.classifier).fit
    fitted = CrossFitter(fit_classifier, trainers, None, recipe.folds).fit(examples, run)
    encoded = examples.encoder.encode(test.rows)
    classified, _ = classify(fitted.classifier, None, examples.classes, test.rows, encoded)
    scores = gate_scores(fitted.gates, classified)
    variants = {
        "default": recipe,
        "decoys alone": replace(recipe, gates=recipe.gates[:1]),
        "without decoys": replace(recipe, gates=recipe.gates[1:]),
        "pooled": replace(recipe, pooled=True),
        "without benign_apart": replace(recipe, benign_apart=False),
    }
    for name, variant in variants.items():
        chosen = [recipe.gates.index(gate) for gate in variant.gates]
        calibration = replace(fitted, scores=fitted.scores[chosen]).panel(examples, variant).calibration
        yield name, calibration.novelty(scores[chosen], classified.looks_benign)


def measure(task, folder, seed):
    """The treatment of duplicates, the method, the data set and the share found, for each withheld label."""
    known, test = task.tables(folder, seed)
    scored = dict(novelties(known, test, seed)) | peer_novelties(known, test, seed)
    return [
        (duplicates, method, task.name, float(rejected[labels == label].mean()))
        for duplicates, method, labels, rejected in matched_rejections(scored, known, test)
        for label in task.labels
    ]


def print_tables(results):
    tables = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for duplicates, method, source, found in results:
        for column in (source, "all"):
            tables[duplicates][method][column].append(found)
    columns = [*dict.fromkeys(task.name for task in TASKS), "all"]
    for duplicates, table in tables.items():
        print(f"\n| {duplicates} |", " | ".join(columns), "|\n|---|" + "--:|" * len(columns))
        for method, cells in table.items():
            print(f"| {method} |", " | ".join(f"{100 * np.mean(cells[name]):.1f}" for name in columns), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    folder, seeds = options.data, range(FIRST_SEED, FIRST_SEED + options.seeds)
    print_tables([line for seed in seeds for task in TASKS for line in measure(task, folder, seed)])


if __name__ == "__main__":
    main()
