"""`firstseen train`."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from firstseen.cli.options import Inputs, WorkspaceOption
from firstseen.cli.table_options import (
    BenignLabel,
    Category,
    FalseAlarms,
    Ignore,
    Keep,
    LabelColumn,
    describe_table,
    require_writable,
    showing_stages,
)
from firstseen.errors import InputError
from firstseen.outputs.terminal import counted, say

if TYPE_CHECKING:
    from firstseen.openset.training.recipes import Recipe


def train(
    inputs: Inputs,
    /,
    *,
    recipe: Annotated[str, Parameter(metavar="NAME|FILE")] = "default",
    false_alarms: FalseAlarms = 0.01,
    seed: Annotated[int, Parameter(metavar="N")] = 0,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"], metavar="FILE")] = None,
    label_column: LabelColumn = None,
    benign_label: BenignLabel = None,
    ignore: Ignore = None,
    keep: Keep = None,
    category: Category = None,
    family: Annotated[list[str] | None, Parameter(metavar="NAME=LABEL,LABEL")] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Train a model on labelled tables.

    The model becomes the active one for its schema. Benign rows alone train a one-class detector.

    Example: firstseen train KDDTrain+.txt --false-alarms 0.03

    Parameters
    ----------
    recipe
        default, stagewise, density, sgan, cascade, or a TOML file.
    seed
        Equal seeds give equal models.
    output
        Write the model to this file, and leave the workspace alone.
    family
        For the cascade recipe: labels that belong together. May repeat.
    """
    from firstseen.app.workspace import Workspace
    from firstseen.cli.reporting import announce
    from firstseen.openset.file import save
    from firstseen.openset.training.recipes import load_recipe
    from firstseen.openset.training.train import train as train_detector
    from firstseen.sources.tables.columns import Choices
    from firstseen.sources.tables.read import read_tables

    require_writable(inputs, output)
    chosen = load_recipe(recipe)
    choices = Choices(
        label_column, benign_label, tuple(ignore or ()), tuple(keep or ()), categories=tuple(category or ())
    )
    table = read_tables(inputs, choices).for_training()
    describe_table(table)
    if family:
        chosen = _with_families(chosen, family, set(table.labels.tolist()))
    with ExitStack() as stack:
        store = None if output else stack.enter_context(Workspace(workspace))
        with showing_stages("Training") as progress:
            detector = train_detector(
                table.rows, table.labels, chosen, false_alarms=false_alarms, seed=seed, progress=progress
            )
        detector = replace(detector, notes={"label_column": label_column, "benign_label": benign_label})
        if store:
            names = ", ".join(Path(name).name for name in table.inputs[:3])
            where = (
                f"{store.models.add(detector, f'trained on {names} by the recipe {chosen.name}')}, now active"
            )
        elif output:
            save(detector, output)
            where = str(output)
        announce(store, where)
    classes = ", ".join(detector.classes)
    say(f"Trained the recipe {chosen.name} on {counted(len(table), 'row')}: {where}. It knows {classes}.")


def _with_families(recipe: "Recipe", given: list[str], labels: set[str]) -> "Recipe":
    if recipe.classifier.get("part") != "cascade":
        raise InputError(f"the recipe {recipe.name} has no families: add --recipe cascade")
    families = {}
    for name, _, listed in (text.partition("=") for text in given):
        families[name] = [label.strip() for label in listed.split(",")]
        for label in families[name]:
            if label.casefold() not in map(str.casefold, labels):
                known = ", ".join(sorted(labels))
                raise InputError(
                    f"--family {name}: no row has the label {label!r}. Give NAME=A,B from {known}"
                )
    return replace(recipe, classifier=recipe.classifier | {"families": families})
