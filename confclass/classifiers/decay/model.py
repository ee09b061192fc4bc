"""The probability of each class, for each state and each band."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from confclass.classifiers.decay.evidence import Evidence, gather_evidence
from confclass.classifiers.decay.profiles import Profiles, measure_profiles
from confclass.classifiers.decay.spectra import Spectra
from confclass.classifiers.decay.trees import load_weights, predict_log_odds, stack_evidence
from confclass.core.grid import Array
from confclass.core.labels import CONFIDENCE_THRESHOLD
from confclass.core.run import Run
from confclass.core.table import Table, find_max_score_indices
from confclass.symmetry.degeneracy import (
    EQUAL_FREQUENCY_TOLERANCE,
    average_within_groups,
    group_degenerate_bands,
    group_degenerate_states,
)

MAX_AMBIGUOUS_CONFIDENCE = 0.8  # Of a label that rests on something which the input cannot settle.
MIN_SLAB_FRACTION = 0.4  # Of the energy of a state of the slab.
MIN_FLAT_PARTICIPATION = 0.96  # Of the envelope.
MIN_EXCESS_FRACTION = 0.15  # Of the energy of a state of a defect, over its uniform background.
MAX_LOG_ODDS = 9.0  # The training set cannot support a greater certainty.


class Reason(IntEnum):
    """Why a label may be wrong. Of several reasons, the one with the highest value is reported."""

    SMALL_SUPERCELL = 0
    UNDETECTED_DEFECT = 1
    PADDING = 2
    TWO_CELLS = 3
    HOST_OR_CORE = 4
    CHANGES_ALONG_K = 5
    FEW_BANDS = 6


@dataclass(frozen=True)
class Classification(Table):
    """One row per state, or per band."""

    probability: Array  # Shape (row_count, D + 1).
    reason: Array  # A `Reason`; it applies only to an uncertain row.
    degenerate: Array

    @property
    def c(self) -> Array:
        return np.asarray(self.probability.argmax(axis=1))


@dataclass(frozen=True)
class DecayAnalysis:
    states: Classification
    bands: Classification
    profiles: Profiles | None  # None for a single cell, which has no axis along which to decay.
    evidence: list[Evidence]  # On each question.
    answers: Array  # The probability of "yes" to each question, shape (state_count, D).
    ranking: Array  # Each state's most confining directions, as indices of `profiles.directions`.


def collect_evidence(run: Run) -> tuple[Profiles, list[Evidence], Array]:
    """Return the profiles of `run`, and what `gather_evidence` makes of them. The run must have a long axis."""
    group_ids = group_degenerate_states(run, EQUAL_FREQUENCY_TOLERANCE)
    profiles = measure_profiles(run, group_ids)
    return profiles, *gather_evidence(run, profiles, Spectra.from_run(run, group_ids))


def combine_answers(answers: Array) -> Array:
    """Return the probability of each class: that of "yes" to each question before it, and "no" to its own."""
    at_least = np.c_[np.ones(len(answers)), answers.cumprod(axis=1)]
    return np.asarray(-np.diff(at_least, append=0))


def classify_states(run: Run) -> DecayAnalysis:
    """Return the class probabilities of the states and bands of `run`, with the evidence behind them."""
    run.check_has_envelopes()
    structure, group_ids = run.structure, group_degenerate_states(run)
    profiles, evidence, ranking = collect_evidence(run) if structure.D else (None, [], np.zeros((len(run), 0), int))
    answers = np.zeros((len(run), structure.D))
    for c, question in enumerate(evidence):
        log_odds = predict_log_odds(stack_evidence(question), load_weights()).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)
        answers[:, c] = run.states.defined / (1 + np.exp(-log_odds))
    if profiles:
        _apply_overrides(run, profiles, evidence[0], answers)
    # Nearly equal frequencies may be degenerate or not, so they get one label, and any disagreement shows.
    probability = average_within_groups(combine_answers(answers), group_ids)
    states = Classification(
        probability, np.full(len(run), Reason.SMALL_SUPERCELL), np.bincount(group_ids)[group_ids] > 1
    )
    if profiles:
        _assign_reasons(run, profiles, states)
    bands = _pool_over_k_points(run, states, group_degenerate_bands(run, group_ids))
    return DecayAnalysis(states, bands, profiles, evidence, answers, ranking)


def _apply_overrides(run: Run, profiles: Profiles, evidence: Evidence, answers: Array) -> None:
    """Change `answers` in place where the physics is certain but the training set is thin. `evidence` is of c = 0."""
    structure = run.structure
    # A flat envelope is extended, however isolated its frequency is. Only a ground state binds however flat it is.
    flatness = np.interp(evidence["participation"], (MIN_FLAT_PARTICIPATION, 1), (0, 2)).clip(0, 1)
    answers[:, 0] *= 1 - flatness * ~evidence["is_ground_state"]
    if max(structure.sizes) <= 2 and structure.allowed == (0, structure.D):
        # Two cells cannot hold a tail, so a large excess of energy at the only kind of defect has to suffice.
        answers[(evidence["channel_far_density"] < 1 - MIN_EXCESS_FRACTION) & run.states.defined] = 1
    if structure.slabs:  # A mode of the padding is extended, whatever its remnant in the slab does.
        threshold = max(MIN_SLAB_FRACTION, np.prod([slab.thickness for slab in structure.slabs]))
        answers[:, 0] /= 1 + (threshold / np.maximum(profiles.slab_fraction, 1e-6)) ** 10


def _assign_reasons(run: Run, profiles: Profiles, states: Classification) -> None:
    """Set `states.reason`, and lower the confidence where the structure itself is in doubt."""
    structure, c = run.structure, states.c
    higher_class = np.sort(states.probability.argsort(axis=1)[:, -2:])[:, 1]
    states.reason[~np.isin(higher_class, structure.allowed)] = Reason.UNDETECTED_DEFECT
    if structure.slabs:
        states.reason[profiles.slab_fraction < 1 / 2] = Reason.PADDING
    if max(structure.sizes) <= 2:
        _limit_confidence(states, np.ones(len(run), bool), np.where(c > 0, c - 1, 1), Reason.TWO_CELLS)
    in_plateau = profiles.undecided_fraction > 1 / 2
    _limit_confidence(states, in_plateau, np.where(c > 0, 0, 1), Reason.HOST_OR_CORE)
    if structure.found_from == "few densities":
        _limit_confidence(states, np.ones(len(run), bool), np.where(c > 0, 0, structure.D), Reason.FEW_BANDS)


def _limit_confidence(states: Classification, mask: Array, alternatives: Array, reason: Reason) -> None:
    """Move the probability above MAX_AMBIGUOUS_CONFIDENCE of the rows `mask` to the classes `alternatives`."""
    rows = np.flatnonzero(mask)
    excess = np.maximum(states.probability[rows].max(axis=1) - MAX_AMBIGUOUS_CONFIDENCE, 0)
    states.probability[rows, states.c[rows]] -= excess
    states.probability[rows, alternatives[rows]] += excess
    states.reason[rows] = reason


def _pool_over_k_points(run: Run, states: Classification, group_ids: Array) -> Classification:
    """A band takes the geometric mean of its states or, if they are confident of different classes, the plain mean."""
    bands = run.bands
    known = np.where(run.states.defined[:, None], states.probability, np.nan)
    is_confident = np.where(np.isnan(known), np.nan, known >= CONFIDENCE_THRESHOLD)
    is_mixed = (bands.average_states(is_confident) > 0).sum(axis=1) > 1
    mean = np.where(bands.defined[:, None], bands.average_states(known), np.eye(known.shape[1])[0])
    pooled = np.nan_to_num(np.exp(bands.average_states(np.log(np.maximum(known, 1e-9)))), nan=1) * (mean > 0)
    probability = np.where(is_mixed[:, None], mean, pooled / pooled.sum(axis=1, keepdims=True))
    least_confident = find_max_score_indices(-states.probability.max(axis=1), bands.band_index)
    return Classification(
        average_within_groups(probability, group_ids),
        np.maximum(states.reason[least_confident], is_mixed * Reason.CHANGES_ALONG_K),
        bands.average_states(states.degenerate.astype(float)) == 1,
    )
