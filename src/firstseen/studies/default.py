"""`default` beside a random forest on every paper's task, and on data that the papers leave out."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from firstseen.openset.evaluation import Evaluation, share
from firstseen.openset.training.recipes import load_recipe
from firstseen.rows import BENIGN, UNKNOWN
from firstseen.sources.tables.table import Table
from firstseen.studies import cascade, datasets, density, sgan, stagewise
from firstseen.studies.datasets import only, split, without
from firstseen.studies.methods import DEFAULT, FOREST, evaluate, fit
from firstseen.studies.study import Findings, Sheet, Study

DOS_TOOLS = ("DoS GoldenEye", "DoS Hulk", "DoS Slowhttptest", "DoS Slowloris", "DDoS")
FAMILIES = ("probe", "r2l", "u2r")

LAND = Sheet("Table 1 without the normal rows that have land = 1")
TOOLS = Sheet("Corrected CICIDS2017: each DoS tool withheld in turn, at a budget of 0.01")
WITHHELD_FAMILIES = Sheet("KDDTrain+: each family withheld in turn, at a budget of 0.01")
UNSW = Sheet("UNSW-NB15 (Moustafa and Slay, 2015): a fifth held out, at a budget of 0.01")
BENIGN_ONLY = Sheet(
    "Trained on benign rows alone, at a budget of 0.01", "A forest cannot train on one class."
)


def study(folder: Path, seeds: int) -> Study:
    borrowed = [
        stagewise.DETECTION,
        stagewise.STRICT_DETECTION,
        LAND,
        stagewise.DISCOVERY,
        stagewise.LEARNING,
    ]
    borrowed += [sgan.ACCURACY, sgan.FALSE_ALARMS, cascade.CLASSES, TOOLS]
    borrowed += [density.NEAREST, density.VERDICTS, density.BENIGN_FLAGGED, density.EFFORT, density.REFUSED]
    shared = (
        stagewise.three_stages,
        sgan.attack_or_not,
        cascade.forty_classes,
        withheld_tools,
        density.transfer,
    )
    runs = [(job, method) for job in (*shared, withheld_families, unsw_nb15) for method in (DEFAULT, FOREST)]
    runs += [(without_normal_land, DEFAULT), (benign_only, DEFAULT)]
    return Study(
        "The default recipe on every task",
        "The protocols are those of the studies stagewise, sgan, cascade and density, whose pages credit "
        "the data.",
        [replace(sheet, paper={}, note="") for sheet in borrowed] + [WITHHELD_FAMILIES, UNSW, BENIGN_ONLY],
        [partial(job, method, folder, seed) for job, method in runs for seed in range(seeds)],
    )


def without_normal_land(method: str, folder: Path, seed: int) -> Findings:
    def cleaned(table: Table) -> Table:
        land = table.rows.numbers[:, table.rows.schema.numeric.index("land")]
        return table[(land == 0) | (table.labels != BENIGN)]

    findings, (known, mixed) = Findings(), map(cleaned, stagewise.known_and_mixed(folder, seed))
    verdicts = fit(method, known, seed, stagewise.BUDGET).judge(mixed.rows)
    findings.add(LAND, method, stagewise.detection_rates(mixed, verdicts.verdict == UNKNOWN))
    return findings


def withheld_tools(method: str, folder: Path, seed: int) -> Findings:
    findings, table = Findings(), datasets.corrected_2017(folder)
    for tool in DOS_TOOLS:
        _add_withheld(findings, TOOLS, method, tool, _withhold(method, table, [tool], seed))
    return findings


def withheld_families(method: str, folder: Path, seed: int) -> Findings:
    findings, members = Findings(), load_recipe("cascade").classifier["families"]
    for family in FAMILIES:
        scored = _withhold(method, datasets.kdd_train(folder), members[family], seed)
        _add_withheld(findings, WITHHELD_FAMILIES, method, family, scored)
    return findings


def unsw_nb15(method: str, folder: Path, seed: int) -> Findings:
    findings, table = Findings(), datasets.unsw_nb15(folder)
    summary = _withhold(method, table, [], seed).summary()
    figures = {
        "accuracy": summary["accuracy"],
        "macro F1": summary["macro_f1"],
        "known rows kept": summary["known_detection_rate"],
        "attack or not, F1": summary["attack_or_not"]["f1"],
        "attack or not, false alarms": summary["attack_or_not"]["false_alarm_rate"],
    }
    summary = _withhold(method, table, ["DoS"], seed).summary()
    figures["DoS withheld, called unknown"] = summary["unknown_detection_rate"]
    figures["DoS withheld, called benign"] = summary["classes"]["DoS"]["called_benign"]
    findings.add(UNSW, method, figures)
    return findings


def benign_only(method: str, folder: Path, seed: int) -> Findings:
    findings = Findings()
    tasks = {"KDDTrain+ to KDDTest+": (datasets.kdd_train(folder), datasets.kdd_test(folder))}
    tasks["corrected CICIDS2017"] = split(datasets.corrected_2017(folder), 5, seed)
    tasks["UNSW-NB15"] = split(datasets.unsw_nb15(folder), 5, seed)
    for name, (known, test) in tasks.items():
        scores = evaluate(fit(method, only(known, BENIGN), seed), test).attack_or_not()
        for column, key in (
            ("attacks found", "recall"),
            ("false alarms", "false_alarm_rate"),
            ("AUROC", "auroc"),
        ):
            findings.add(BENIGN_ONLY, column, {name: scores[key]})
    return findings


def _withhold(method: str, table: Table, labels: list[str], seed: int) -> Evaluation:
    known, fresh = split(without(table, *labels), 5, seed)
    return evaluate(fit(method, known, seed), Table.concatenate([fresh, only(table, *labels)]))


def _add_withheld(findings: Findings, sheet: Sheet, method: str, row: str, scored: Evaluation) -> None:
    new, known = scored.verdict[~scored.known], scored.verdict[scored.known]
    benign = scored.verdict[scored.labels == BENIGN]
    findings.add(sheet, f"{method}: unknown", {row: share(new == UNKNOWN)})
    findings.add(sheet, f"{method}: called benign", {row: share(new == BENIGN)})
    findings.add(sheet, f"{method}: known kept", {row: share(known != UNKNOWN)})
    findings.add(sheet, f"{method}: benign kept", {row: share(benign != UNKNOWN)})
