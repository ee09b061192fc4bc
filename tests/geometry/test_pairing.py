"""Which runs are one structure at different sizes."""

from confclass.geometry.pairing import RunGeometry, find_smaller_runs
from helpers import create_rod_lattice, detect_array_structure


def create_geometry(cells, cavity_length):
    medium = create_rod_lattice(cells, {(x, 0): 0 for x in range(-(cavity_length // 2), cavity_length // 2 + 1)})
    structure = detect_array_structure(medium, [[cells[0], 0], [0, cells[1]]])
    return RunGeometry(structure, frozenset(), frozenset(), lambda: medium)


def test_only_sizes_of_one_structure_are_paired():
    geometries = {
        "chain of period 3": create_geometry((3, 7), 1),
        "chain of period 4": create_geometry((4, 7), 1),
        "L3": create_geometry((9, 5), 3),
        "larger L3": create_geometry((11, 7), 3),
        "larger L5": create_geometry((11, 7), 5),
    }
    smaller_runs = find_smaller_runs(geometries, ["chain of period 4", "larger L3", "larger L5"])
    assert smaller_runs == {"chain of period 4": [], "larger L3": ["L3"], "larger L5": []}
