"""Sentences about the states that an ingest read, kept or left out."""

import numpy as np

from confclass.core.result import format_ranges
from confclass.core.run import Run
from confclass.core.states import States
from confclass.store.records import Header

RENUMBERED_NOTE = "new files sort before the ingested ones, so the bands were renumbered"
NO_FREQUENCIES_NOTE = "no frequencies: give `frequencies` under `arrays` in the config"


def describe_state_count(run: Run, read_count: int) -> str:
    """Return the last summary line of `ingest`, which read `read_count` of the states of `run`."""
    return f"{len(run)} states in {len(run.bands)} bands; {read_count} read now"


def describe_stored_run(header: Header, estimated_count: int) -> list[str]:
    """Return the notes that accompany every result of a stored run. `estimated_count` states have an estimated Ẽ."""
    notes = [*header.snapshot.notes, *(f"left out {error}" for error in header.skipped)]
    if header.dropped_state_count:
        notes.append(f"dropped {header.dropped_state_count} stored states of an earlier solve, whose files are gone")
    if estimated_count:
        notes.append(
            f"V_C has moved and the files of {estimated_count} states are gone, so their Ẽ is from the envelope"
        )
    return notes


def describe_numbering_gaps(states: States) -> list[str]:
    """Return a note for each parity of `states` that lacks k-points, bands or single states."""
    notes = []
    for parity in np.unique(states.parity).tolist():
        mask, of_parity = states.parity == parity, f" of {parity}" if parity else ""
        k_points, band_counts = np.unique(states.k[mask], return_counts=True)
        bands = np.unique(states.band[mask])
        for name, numbers in (("k-points", k_points), ("bands", bands)):
            if numbers[-1] != len(numbers):
                prefix = "gaps in the numbering: " if np.ptp(numbers) >= len(numbers) else ""
                notes.append(f"{prefix}the {name}{of_parity} present are {format_ranges(numbers)}")
        if missing_count := len(k_points) * len(bands) - mask.sum():
            incomplete = format_ranges(k_points[band_counts < len(bands)])
            notes.append(
                f"gaps in the numbering: {missing_count} states{of_parity} are missing, at k-points {incomplete}"
            )
    return notes


def describe_scaling_reference(reference_name: str) -> str:
    """Return the summary line that explains the `c_scale` column."""
    return (
        f"the column c_scale gives the labels of direct scaling against {reference_name}, which is less accurate in "
        "small supercells; where the two differ, rely on the confidence"
    )
