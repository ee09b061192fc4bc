"""The protocol and the registry of the classifiers. To add one, add it to `METHODS`."""

from dataclasses import dataclass, replace
from typing import Protocol

from confclass.classifiers.decay.classify import classify
from confclass.classifiers.paper.clustering import classify_by_kmeans, classify_by_mbc
from confclass.classifiers.paper.scaling import classify_by_scaling
from confclass.core.errors import UsageError
from confclass.core.labels import Labelling, Labels
from confclass.core.options import PaperOptions
from confclass.core.run import Run


class Classifier(Protocol):
    def __call__(self, run: Run, options: PaperOptions, reference: Run | None, /) -> Labelling[Labels]:
        """Label the states and bands of `run`. `reference` is a smaller run of the same structure, if there is one."""


@dataclass(frozen=True)
class Method:
    """An entry of the registry."""

    name: str  # The value of `--method`, and the stem of the stored result.
    title: str
    label: Classifier
    command: str
    terminal_columns: tuple[str, ...]
    option_names: tuple[str, ...] = ()  # Which of `c` and `k` it uses.
    is_cross_check: bool = True  # Whether `explain` and the report compare it with `classify`.


_DECAY_COLUMNS = (
    "freq_error",
    "confidence",
    "defect",
    "decay_length",
    "mode_volume_lambda",
    "purcell_factor",
    "light_cone_fraction",
    "multiplicity",
    "symmetry",
)
_CLUSTER_COLUMNS = ("E_rel", "V_rel", "cluster", "membership", "silhouette")
_SCALING_COLUMNS = ("E_rel", "V_rel", "E_exponent", "V_exponent", "reference_band")
CLASSIFY = Method("classify", "classify (decay)", classify, "classify", _DECAY_COLUMNS, is_cross_check=False)
METHODS = {
    method.name: method
    for method in (
        CLASSIFY,
        Method("mbc", "MBC", classify_by_mbc, "cluster", _CLUSTER_COLUMNS, ("c",)),
        Method("kmeans", "k-means", classify_by_kmeans, "cluster", _CLUSTER_COLUMNS, ("c", "k")),
        replace(CLASSIFY, name="decay", command="cluster"),
        Method("scale", "direct scaling", classify_by_scaling, "scale", _SCALING_COLUMNS),
    )
}
CLUSTERINGS = [name for name, method in METHODS.items() if method.command == "cluster"]  # The first is the default.
CROSS_CHECK_METHODS = [method for method in METHODS.values() if method.is_cross_check]


def select_clustering_method(options: PaperOptions) -> Method:
    """Return the method that `options.method` names for the `cluster` command."""
    if options.method == "decay" and not options.geometry:
        raise UsageError("--method decay needs the geometry; remove --no-geometry, or use mbc or kmeans")
    return METHODS[options.method or CLUSTERINGS[0]]


def drop_decay_priors(options: PaperOptions) -> PaperOptions:
    """Return `options` changed so that no method uses the probabilities of the decay model."""
    return replace(options, priors="theory")
