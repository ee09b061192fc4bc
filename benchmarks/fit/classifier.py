"""Fit the classifier: python -m fit.classifier SAMPLE_DIRECTORY MPB_SET_DIRECTORY... [--validate]

It trains on the synthetic samples, which are cached in SAMPLE_DIRECTORY, and on every labelled row of the MPB sets.
With --validate it also scores each family with a model that never saw it.
"""

import argparse
import re
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import expit

from confclass.classifiers.decay.model import collect_evidence, combine_answers
from confclass.classifiers.decay.trees import WEIGHTS_PATH, predict_log_odds, stack_evidence
from confclass.core.labels import CONFIDENCE_THRESHOLD
from confclass.core.run import Run
from confclass.symmetry.degeneracy import average_within_groups, group_degenerate_states
from devices.score import compute_macro_f1
from fit.boosting import Example, train_trees
from labelled import iter_labelled_runs
from synthetic.runs import iter_variants
from synthetic.samples import list_sample_keys
from synthetic.sites import draw_site_model

MPB_WEIGHT = 5.0  # Of a real run against a synthetic one.
# The regressions have few labels, and hard ones. In the smallest supercells, some labels by frequency are doubtful.
SET_WEIGHTS = {"regressions": 4, "small": 0.4}
# On a grid of two to four points per cell, the detector misses a built-in defect far more often than on a solver's.
MISSED_DEFECT_WEIGHT = 0.15
DETECTABLE_FAMILIES = {"guide", "crystal-2d", "crystal-3d", "guide-3d", "tiled-guide", "wall", "wall-2d", "circuit"}
DETECTABLE_FAMILIES |= {"crystal-gradient", "guide-gradient", "tiled-gradient", "side-coupled"}
SITE_MODEL_COUNT = 300
FOLD_COUNT = 4


def make_example(run: Run, classes: np.ndarray, family: str, weight: float) -> tuple[Example, list[str]]:
    """Return the example of one run, and the names of its inputs."""
    evidence = collect_evidence(run)[1] if run.structure.D else []
    classes = np.where(run.states.defined, classes, -1)
    inputs = list(map(stack_evidence, evidence))
    example = Example(run.name, family, inputs, classes, group_degenerate_states(run), weight)
    return example, sorted(evidence[0]) if evidence else []


def list_example_keys() -> list[tuple[str, int]]:
    return list_sample_keys() + [("sites", index) for index in range(SITE_MODEL_COUNT)]


def make_synthetic_examples(directory: Path, key: tuple[str, int]) -> list[Example]:
    examples = []
    for run, classes in [draw_site_model(key[1])] if key[0] == "sites" else iter_variants(directory, *key):
        is_missed = run.structure.regions and not set(classes[classes >= 0]) <= set(run.structure.allowed)
        weight = MISSED_DEFECT_WEIGHT if is_missed and key[0] in DETECTABLE_FAMILIES else 1.0
        examples.append(make_example(run, classes, key[0], weight)[0])
    return examples


def make_mpb_examples(directory: Path) -> tuple[list[Example], list[str]]:
    """Each kind of device is a family of its own, and so are all sizes and variants of one crystal of the corpus."""
    weight = MPB_WEIGHT * SET_WEIGHTS.get(directory.name, 1)
    with tempfile.TemporaryDirectory() as results:
        pairs = [
            make_example(run, classes, f"{directory.name}/{re.split('[-_]', run.name)[0]}", weight)
            for run, classes in iter_labelled_runs(directory, Path(results))
        ]
    return [example for example, _ in pairs], max(names for _, names in pairs)


def predict_classes(example: Example, weights: dict) -> np.ndarray:
    """Return the probability of each class, shape (state_count, D + 1)."""
    answers = np.reshape(
        [expit(predict_log_odds(inputs, weights)) for inputs in example.inputs], (-1, len(example.classes))
    )
    return average_within_groups(combine_answers(answers.T), example.group_ids)


def validate_by_family(examples: Sequence[Example], names: Sequence[str]) -> list[tuple[Example, np.ndarray]]:
    """Return each example with the probabilities from a model that was trained without its family."""
    folds = np.array([zlib.crc32(example.family.split("/")[-1].encode()) % FOLD_COUNT for example in examples])
    predictions = []
    for fold in range(FOLD_COUNT):
        weights = train_trees([examples[index] for index in np.flatnonzero(folds != fold)], names, model_count=1)
        predictions += [(examples[i], predict_classes(examples[i], weights)) for i in np.flatnonzero(folds == fold)]
    return predictions


def print_scores(predictions: Sequence[tuple[Example, np.ndarray]]) -> None:
    """Print a row for each MPB set, and one for all synthetic runs."""
    rows = defaultdict(list)
    for example, probability in predictions:
        if (is_known := example.classes >= 0).any():
            expected, actual = example.classes[is_known], probability.argmax(axis=1)[is_known]
            is_confident = probability.max(axis=1)[is_known] >= CONFIDENCE_THRESHOLD
            counts = is_known.sum(), is_confident.sum(), (is_confident & (expected == actual)).sum()
            group = example.family.split("/")[0] if "/" in example.family else "synthetic"
            rows[group].append((compute_macro_f1(expected.tolist(), actual.tolist()), *counts))
    print("| Set | Runs | Mean macro-F1 | Confident | Correct when confident |\n|---|---|---|---|---|")
    for group, values in sorted(rows.items()):
        score, labelled, confident, correct = np.mean(values, axis=0)
        print(f"| {group} | {len(values)} | {score:.3f} | {confident / labelled:.1%} | {correct / confident:.2%} |")


def collect_examples(sample_directory: Path, set_directories: Sequence[Path]) -> tuple[list[Example], list[str]]:
    with ProcessPoolExecutor() as pool:
        batches = pool.map(partial(make_synthetic_examples, sample_directory), list_example_keys(), chunksize=20)
        examples = [example for batch in batches for example in batch]
    sets = list(map(make_mpb_examples, set_directories))
    return examples + [example for set_examples, _ in sets for example in set_examples], sets[0][1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sample_directory", type=Path)
    parser.add_argument("set_directories", type=Path, nargs="+")
    parser.add_argument("--validate", action="store_true")
    args = parser.parse_args()
    examples, names = collect_examples(args.sample_directory, args.set_directories)
    np.savez_compressed(WEIGHTS_PATH, **train_trees(examples, names))
    if args.validate:
        print_scores(validate_by_family(examples, names))


if __name__ == "__main__":
    main()
