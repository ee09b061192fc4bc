"""The type, default and valid range of every option, grouped by the package that uses it. See docs/config.md.

`confclass.config` selects the parser of an option from its type.
"""

from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Annotated, Any, Literal

from msgspec import Meta

from confclass.core import limits

ONE_PER_AXIS = Meta(min_length=1, max_length=3)

type Count = Annotated[int, Meta(ge=1, le=10_000)]
type Ordinals = tuple[Annotated[int, Meta(ge=1)], ...]  # A range is written 48-50.
type Positive = Annotated[float, Meta(gt=0, le=1e12)]
type Fraction = Annotated[float, Meta(ge=0, le=1)]
type Sizes = Annotated[tuple[Positive, ...], ONE_PER_AXIS]
type Position = Annotated[tuple[Annotated[float, Meta(ge=-1e6, le=1e6)], ...], ONE_PER_AXIS]
type Positions = Annotated[tuple[Position, ...], Meta(max_length=100)]
type Vectors = Annotated[tuple[Annotated[tuple[float, ...], ONE_PER_AXIS], ...], ONE_PER_AXIS]
type Classes = Annotated[tuple[Annotated[int, Meta(ge=0, le=3)], ...], Meta(min_length=1)]
type FrequencyRange = tuple[float, float]
type Nanometres = Positive  # Written with a unit, as in 420nm.
type Keyword = str  # Case-insensitive.
type Names = tuple[str, ...]  # Comma-separated.
type FilePath = str  # In a config, relative to the config.
type FieldComponent = Literal["Ex", "Ey", "Ez", "Hx", "Hy", "Hz", "Dx", "Dy", "Dz", "Bx", "By", "Bz"]


@dataclass(frozen=True)
class ArrayOptions:
    """The layout of densities in files that are not MPB's."""

    dataset: str | None = None
    frequencies: tuple[float, ...] | None = None
    frequency_dataset: str | None = None
    medium: str | None = None
    medium_dataset: str | None = None
    size: Sizes | None = None
    stacked: bool = False
    lattice: Vectors | None = None  # The supercell vectors, as rows.
    state_axis: int | None = None  # The axis of a stack that indexes the states.
    amplitude: bool = False  # Real values are field amplitudes, which are squared.
    optical: bool | None = None  # The wave is light, and the medium is epsilon.
    open_axes: tuple[Literal["x", "y", "z"], ...] | None = None  # None: as the format implies.
    frequency_unit: str | None = None
    length_unit: str | None = None
    quality_factor_dataset: str | None = None


@dataclass(frozen=True)
class KMeansOptions:
    """Parameters of k-means++ and of the selection of K."""

    restarts: Count = 10
    index: Literal["db_star", "silhouette", "calinski_harabasz", "dunn", "elbow"] = "calinski_harabasz"
    max_k: Annotated[int, Meta(ge=2, le=100)] = 8
    energy_floor: Annotated[float, Meta(ge=0)] = 0.3
    volume_floor: Annotated[float, Meta(ge=0)] = 0.8
    one_below: Fraction = 0.4
    several_above: Fraction = 0.5
    inertia_ratio: Positive = 1.5
    seeds: Count = 20
    vote_restarts: Count = 3
    rounds: Count = 5
    lead: Positive = 2.0
    merge: bool = True
    dip_p: Fraction = 0.05
    gap: Positive = 1.0
    neighbours: Count = 5
    radius: Positive = 3.0


@dataclass(frozen=True)
class MbcOptions:
    """Parameters of model-based clustering."""

    start: Literal["decay", "kmeans", "corner"] = "decay"
    reach: Annotated[float, Meta(ge=0, le=3)] = 0.05
    prior: Annotated[float, Meta(ge=0, le=100)] = 1.0


@dataclass(frozen=True)
class ReadOptions:
    """Which files are read, and how."""

    skip_bad: bool = False
    fresh: bool = False
    density: Literal["dpwr", "tot.rpwr", "bpwr", "hpwr", "e", "d", "h", "b"] | None = None
    arrays: ArrayOptions | None = None


@dataclass(frozen=True)
class Corrections:
    """What the user states about the structure, which is stored with the run. Positions and sizes are in cells."""

    cells: Annotated[tuple[Annotated[float, Meta(ge=1, le=limits.MAX_CELLS_PER_AXIS)], ...], ONE_PER_AXIS] | None = None
    dimensions: Annotated[int, Meta(ge=1, le=3)] | None = None
    defect: Positions = ()
    vc_centre: Position | None = None
    vc_size: Sizes | None = None  # None means one cell.
    host: Positions = ()
    emitter: Position | None = None  # Cartesian, in the solver's length unit.


@dataclass(frozen=True)
class PaperOptions:
    """Parameters of direct scaling, clustering and the validity indices."""

    method: Keyword | None = None  # A key of `classifiers.base.METHODS`.
    c: Classes | Literal["auto", "scale", "cvi"] = "auto"
    k: Count | Literal["auto"] = "auto"
    max_k: Annotated[int, Meta(ge=2, le=100)] = 25
    geometry: bool = True
    priors: Literal["decay", "theory"] = "decay"
    fuzziness: Annotated[float, Meta(ge=1.01, le=100)] = 2.0
    matching: Literal["pattern", "frequency"] = "pattern"
    seed: Annotated[int, Meta(ge=0, le=2**31 - 1)] = 0
    kmeans: KMeansOptions = KMeansOptions()
    mbc: MbcOptions = MbcOptions()


@dataclass(frozen=True)
class DisplayOptions:
    """Which rows, derived columns and figures are produced."""

    per_state: bool = False
    bands: Ordinals = ()
    mode: Ordinals = ()
    field: FieldComponent | None = None
    parity: Keyword | None = None
    bulk_log: FilePath | None = None
    figures: tuple[Literal["png", "pdf", "svg"], ...] = ("png", "pdf", "svg")
    kind: tuple[Literal["point", "line", "plane", "extended"], ...] = ()
    freq: FrequencyRange | None = None
    a: Nanometres | None = None  # The solver's length unit.
    quality_factor: Positive | None = None  # For states whose solver gives none.
    group_index: Positive | None = None  # The centre of the slow-light window.
    by: Names = ()
    ensemble: str | None = None  # The parameter that numbers the realisations.
    bins: Annotated[int, Meta(ge=1, le=1000)] | None = None  # Frequency bins of an ensemble.
    parameters: FilePath | dict[str, dict[str, bool | int | float | str]] | None = None  # A table, or values by run.
    reports: bool = False
    accuracy: Annotated[float, Meta(gt=0, lt=1)] = 1e-3  # Relative error of a frequency.


def override_options[T](stored: T, requested: T, explicit_keys: frozenset[str], prefix: str = "") -> T:
    """Return the option group `stored` with the values of `requested` that the user set, even to their defaults.

    Args:
        stored: The options of an earlier result.
        requested: The options of the current command, of the same type.
        explicit_keys: The keys that a flag, keyword or config set, such as `seed` and `kmeans.merge`.
        prefix: The section of the group followed by a dot; empty at the top level.
    """
    assert is_dataclass(stored) and not isinstance(stored, type)
    changes: dict[str, Any] = {}
    for name in (option.name for option in fields(stored)):
        old_value, new_value = getattr(stored, name), getattr(requested, name)
        if is_dataclass(old_value) and is_dataclass(new_value):
            changes[name] = override_options(old_value, new_value, explicit_keys, f"{name}.")
        elif prefix + name in explicit_keys:
            changes[name] = new_value
    return replace(stored, **changes)
