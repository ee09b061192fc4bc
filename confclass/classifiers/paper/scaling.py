"""Direct scaling: the class follows from the change of Ẽ and Ṽ between two sizes of one structure."""

from dataclasses import dataclass
from functools import reduce
from typing import Annotated, ClassVar

import numpy as np

from confclass.core.columns import Column
from confclass.core.errors import ConfclassError
from confclass.core.grid import Array, apply_axis_matrices, compute_window_weights
from confclass.core.labels import Labelling, Labels
from confclass.core.options import PaperOptions
from confclass.core.run import Run
from confclass.core.table import compute_group_means
from confclass.geometry.pairing import describe_reference_mismatch
from confclass.measurement.envelope import compute_box_weights

# Each of these deviations adds 1 to the cost of a match. They are set by hand, and were checked on the fitting sets.
FREQUENCY_SCALE = 0.06  # Relative to the median frequency.
PATTERN_SCALE = 0.2  # The distance between two patterns is √2 if they do not overlap.
ENERGY_EXPONENT_SCALE, VOLUME_EXPONENT_SCALE = 1.0, 0.6
CONFINEMENT_COST = 1.0  # Per confined dimension, since most bands are extended.
PATTERN_BINS_PER_AXIS = 4
MAX_BLOCK_SIZE = 2**20  # Pairs of bands compared at one time.
MAX_FREQUENCY_MISMATCH = 0.1  # Relative. A confined band whose match is farther away is reported.


@dataclass(frozen=True)
class ScalingLabels(Labels):
    allowed: Annotated[Array, Column("", "Whether the geometry has a defect for this class")]
    E_exponent: Annotated[Array, Column("", "The measured exponent of Ẽ ∝ N^x; c − D in theory")]
    V_exponent: Annotated[Array, Column("", "The measured exponent of Ṽ ∝ N^x; −c in theory")]
    kappa: Annotated[
        Array, Column("", "κ_j, the exponent of Ṽ^α / Ẽ with α = D / (j − ½) − 1; c is the highest j with κ_j < 0")
    ]
    reference: Annotated[Array, Column("", "The name of the smaller run")]
    reference_band: Annotated[Array, Column("", "The matched band of the smaller run")]
    reference_freq: Annotated[Array, Column("c/a", "The frequency of the matched band")]

    NUMBERED: ClassVar = {"kappa": ("kappa_{}", 1)}


@dataclass(frozen=True, kw_only=True)
class ScalingLabelling(Labelling[ScalingLabels]):
    """The labels, and the diagnostics that `reporting.text.paper` describes."""

    reference_cells: tuple[float, ...]
    distant_match_count: int  # Confined bands whose match exceeds MAX_FREQUENCY_MISMATCH.
    is_anisotropic: bool  # The axes grow by different factors.


def classify_by_scaling(run: Run, options: PaperOptions, reference: Run | None) -> ScalingLabelling:
    """Label each band of `run` from its scaling exponents against `reference`, a smaller run of the same structure."""
    if reference is None:
        raise ConfclassError(
            "scaling needs a smaller run of the same structure; ingest one, or name it with --reference"
        )
    mismatch = describe_reference_mismatch(run.structure, reference.structure)
    if mismatch:
        raise ConfclassError(
            f"{reference.name} cannot be the reference: {mismatch}; give a smaller run with --reference"
        )
    bands, reference_bands, D = run.bands, reference.bands, run.structure.D
    use_exponents = options.matching == "pattern"
    use_patterns = use_exponents and run.has_envelopes and reference.has_envelopes
    matches = _match_bands(run, reference, use_patterns, use_exponents)
    matched_energy, matched_volume, matched_freq = (
        np.where(matches >= 0, values[matches], np.nan)
        for values in (reference_bands.E_rel, reference_bands.V_rel, reference_bands.freq)
    )
    log_size_ratio = np.log(run.structure.N / reference.structure.N)
    energy_exponent = np.log(np.maximum(bands.E_rel, 1e-300) / np.maximum(matched_energy, 1e-300)) / log_size_ratio
    volume_exponent = np.log(bands.V_rel / matched_volume) / log_size_ratio
    j = np.arange(1, D + 1)
    kappa = np.outer(volume_exponent, D / (j - 0.5) - 1) - energy_exponent[:, None]
    c = (j * (kappa < 0)).max(1)
    labels = ScalingLabels(
        c=c,
        kind=run.structure.get_kinds(c),
        allowed=np.isin(c, run.structure.allowed),
        E_exponent=energy_exponent,
        V_exponent=volume_exponent,
        kappa=kappa,
        reference=np.full(len(bands), reference.name, object),
        reference_band=np.where(matches >= 0, reference_bands.band[matches].astype(object), np.array(None)),
        reference_freq=matched_freq,
    )
    is_distant = np.abs(matched_freq - bands.freq) > MAX_FREQUENCY_MISMATCH * np.abs(bands.freq)
    return ScalingLabelling(
        labels.take(bands.band_index),
        labels,
        details={
            "reference": reference.name,
            "matching": "frequency and the pattern in V_C" if use_patterns else "frequency",
        },
        reference_cells=reference.structure.cells,
        distant_match_count=int(is_distant[c > 0].sum()),
        is_anisotropic=bool(np.ptp(np.divide(run.structure.sizes, reference.structure.sizes)) > 1e-9),
    )


def _match_bands(run: Run, reference: Run, use_patterns: bool, use_exponents: bool) -> Array:
    """Return the row of the most similar band of `reference` for each band of `run`; -1 for a band with no density.

    An extended band has no true counterpart, and an arbitrary one gives exponents that belong to no class. With
    `use_exponents`, a candidate therefore costs less if its exponents are those of an allowed class.
    """
    bands, candidates = run.bands, reference.bands
    missing_parities = set(bands.parity[bands.defined]) - set(candidates.parity[candidates.defined])
    if missing_parities:
        raise ConfclassError(f"the reference {reference.name} has no bands of parity {min(missing_parities) or 'none'}")
    if np.isnan(np.r_[bands.freq[bands.defined], candidates.freq[candidates.defined]]).any():
        raise ConfclassError(
            "scaling matches bands by frequency, which is missing; add a `freq` column to the table, or give "
            "`frequencies` under `arrays` in the config"
        )
    patterns, candidate_patterns = (
        _compute_patterns(member) if use_patterns else np.zeros((len(member.bands), 1)) for member in (run, reference)
    )
    log_features, candidate_log_features = (
        np.log(np.maximum([table.E_rel, table.V_rel], 1e-300)) for table in (bands, candidates)
    )
    log_size_ratio = np.log(run.structure.N / reference.structure.N)
    frequency_scale = FREQUENCY_SCALE * (np.nanmedian(np.abs(bands.freq)) + 1e-12)
    matches, block_rows = np.full(len(bands), -1), max(1, MAX_BLOCK_SIZE // len(candidates))
    for start in range(0, len(bands), block_rows):
        rows = slice(start, start + block_rows)
        cost = ((bands.freq[rows, None] - candidates.freq) / frequency_scale) ** 2
        cost -= 2 * patterns[rows] @ candidate_patterns.T / PATTERN_SCALE**2
        if use_exponents:
            differences = log_features[:, rows, None] - candidate_log_features[:, None]
            energy_exponent, volume_exponent = differences / log_size_ratio
            class_costs = (
                np.log1p(((energy_exponent - c + run.structure.D) / ENERGY_EXPONENT_SCALE) ** 2)
                + ((volume_exponent + c) / VOLUME_EXPONENT_SCALE) ** 2
                + CONFINEMENT_COST * c
                for c in run.structure.allowed
            )
            cost += np.nan_to_num(reduce(np.minimum, class_costs))
        is_eligible = (bands.parity[rows, None] == candidates.parity) & candidates.defined
        matches[rows] = np.where(is_eligible, cost, np.inf).argmin(1)
    return np.where(bands.defined, matches, -1)


def _compute_patterns(run: Run) -> Array:
    """Return the square root of each band's density in the cell at the centre of V_C, as unit rows (band, bin)."""
    structure = run.structure
    fractions = np.zeros((len(run), PATTERN_BINS_PER_AXIS**structure.D))
    bin_centres = (np.arange(PATTERN_BINS_PER_AXIS) + 0.5) / PATTERN_BINS_PER_AXIS - 0.5
    for rows, envelopes in run.iter_envelopes():
        shape = envelopes.shape[1:]
        matrices = compute_box_weights(shape, structure.slab)
        for axis, cell_count in zip(structure.long_axes, structure.sizes, strict=True):
            centres = structure.volume.centre[axis] + bin_centres / cell_count
            matrices[axis] = compute_window_weights(shape[axis], centres, 1 / PATTERN_BINS_PER_AXIS / cell_count)
        fractions[rows] = apply_axis_matrices(envelopes, matrices).reshape(len(rows), -1)
    fractions = np.maximum(compute_group_means(fractions, run.bands.band_index, len(run.bands)), 0) + 1e-30
    return np.asarray(np.sqrt(fractions / fractions.sum(1, keepdims=True)))
