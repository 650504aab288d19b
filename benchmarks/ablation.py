"""What each gate of `default` adds: python -m benchmarks.ablation --data DIR"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from firstseen.model.detector import classify, gate_scores
from firstseen.studies import datasets, stagewise
from firstseen.training.custom import gate_trainer
from firstseen.training.encoding import Encoding
from firstseen.training.fitting import Fitting
from firstseen.training.parts import Examples, Run
from firstseen.training.recipes import build, load_recipe
from firstseen.training.splits import group_numbers

SEED = 100
OTHER_GATES = ({"part": "doubt"}, {"part": "gaussians"})


def tasks(folder):
    """Known rows, the rows to reject, and the budget."""
    known, _ = stagewise.known_and_mixed(folder, SEED)
    kdd, cic = datasets.kdd_train(folder), datasets.corrected_2017(folder)
    yield known, datasets.only(kdd, "pod", "smurf"), 0.001
    for table, withheld, parts in (kdd, ("satan", "guess_passwd"), 3), (cic, ("DoS Hulk",), 1):
        known = datasets.without(table, *withheld)
        yield known[np.arange(0, len(known), parts)], datasets.only(table, *withheld), 0.01


def rejections(known, new, budget):
    """Trains every gate once, and calibrates each choice of them."""
    recipe = load_recipe("default")
    gates, own = (*recipe.gates, *OTHER_GATES), range(len(recipe.gates))
    classes, labels = np.unique(known.labels, return_inverse=True)
    groups = group_numbers(known.rows, None)
    encoder = Encoding().fit(known.rows, groups)
    examples = Examples(known.rows, encoder.encode(known.rows), labels, groups, tuple(classes), encoder)
    fitting = Fitting(build("classifier", recipe.classifier).fit, tuple(map(gate_trainer, gates)), None, 3)
    fitted = fitting.fit(examples, Run(SEED))
    classified, _ = classify(fitted.classifier, None, examples.classes, new.rows, encoder.encode(new.rows))
    scores = gate_scores(fitted.gates, classified)
    choices = {"default": list(own)}
    choices |= {f"without {gates[i]['part']}": [j for j in own if j != i] for i in own}
    choices |= {f"{gate['part']} alone": [i] for i, gate in enumerate(gates)}
    for name, chosen in choices.items():
        fewer = replace(recipe, gates=tuple(gates[i] for i in chosen))
        calibration = replace(fitted, scores=fitted.scores[chosen]).panel(examples, fewer).calibration
        rejected = calibration.novelty(scores[chosen], classified.looks_benign) > -np.log10(budget)
        for label in np.unique(new.labels):
            yield name, label, rejected[new.labels == label].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    table = {}
    for task in tasks(parser.parse_args().data):
        for name, label, share in rejections(*task):
            table.setdefault(name, {})[label] = f"{100 * share:.1f}"
    print("| Gates |", " | ".join(table["default"]), "|")
    for name, cells in table.items():
        print(f"| {name} |", " | ".join(cells.values()), "|")


if __name__ == "__main__":
    main()
