"""The sentences of `explain`."""

from collections.abc import Mapping
from typing import Any

from confclass.core.options import DisplayOptions
from confclass.core.run import Run
from confclass.reporting.text.optics import explain_empty_values

TITLES = {
    "freq": "frequency",
    "wavelength_nm": "wavelength, in nm",
    "E_rel": "fraction of the energy in V_C (by default the defect's cell)",
    "V_rel": "relative mode volume",
    "participation_ratio": "participation ratio",
    "defect": "held by",
    "confined_axes": "confined along",
    "localisation_length": "localisation length, in periods",
    "decay_length": "decay length, in the solver's unit",
    "mode_volume": "mode volume, in a^d",
    "mode_volume_lambda": "mode volume, in (λ/n)^d",
    "mode_volume_um3": "mode volume, in µm³",
    "emitter_mode_volume": "mode volume at the emitter, in a^d",
    "quality_factor": "quality factor",
    "purcell_factor": "Purcell factor",
    "light_cone_fraction": "fraction of the Fourier power inside the light cone",
    "slab_share": "fraction of the energy in the slab",
    "above_light_line": "above the light line",
    "reason": "uncertain because",
    "suggested_cells": "supercell that would probably settle it",
}


def list_band_properties(run: Run, row: Mapping[str, Any], display: DisplayOptions) -> list[tuple[str, Any]]:
    """Return the title and value of each property in `row`, and for an empty one why it does not apply."""
    reasons = explain_empty_values(run, row, display) if "confidence" in row else {}
    if "confidence" in row and not row["c"]:
        reasons["decay_length"] = "an extended state does not decay"
    values = [(title, row[name]) for name, title in TITLES.items() if row.get(name) not in (None, "")]
    return values + [(TITLES.get(name, name), f"empty: {reason}") for name, reason in reasons.items()]


def describe_label(run: Run, row: Mapping[str, Any], method: str) -> list[str]:
    """Return the summary of a band's `row`, which `method` labelled."""
    headline = f"{row['parity']} band {row['band']}: c = {row['c']} ({row['kind']})".strip()
    if "confidence" not in row:
        return [f"{headline}, by {method}", run.structure.summary()]
    return [
        f"{headline}, confidence {row['confidence']:.3f}",
        run.structure.summary(),
        "the other methods run here without the probabilities of classify, so they are independent checks",
    ]
