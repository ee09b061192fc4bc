"""The channels of a medium, and the permeability that MPB's files give."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from confclass.core.errors import ConfclassError
from confclass.core.medium import Medium
from confclass.core.options import ReadOptions
from confclass.readers.discovery import RunSearch
from helpers import ZOO, create_rod_lattice

RODS = create_rod_lattice((3, 3), points=16)
ROD_FRACTION = (RODS - 1) / 11


def read_medium(directory):
    [source] = RunSearch([str(directory)], ReadOptions(), Path("results"), 0).sources
    return source.reader.read_medium(source.reader.read_grid(source.states[0]))


@pytest.mark.parametrize("name", ["scheme-tm", "hexagonal", "cubic-3d", "slab-zeven", "stack-1d", "mpi-axis-swap"])
def test_subpixel_smoothing_adds_no_channel(name):
    medium = read_medium(ZOO / name)
    assert (medium.extra_channels, medium.permeability) == (None, None)


def test_anisotropic_material_adds_its_components():
    components = {"epsilon.xx": RODS, "epsilon.zz": RODS - 2 * ROD_FRACTION, "epsilon.xy": 0 * RODS}
    medium = Medium.from_components(RODS, components.items())
    assert medium.channel_names == ("epsilon.zz",)
    assert medium.extra_channels[0] == pytest.approx(-2 * ROD_FRACTION)


def test_gyrotropic_permeability_adds_a_signed_channel():
    gyration = 12.4 * ROD_FRACTION * np.sign(np.arange(48) - 31.5)
    medium = Medium.from_components(RODS, [("mu.xy.i", gyration)], 1 + 13 * ROD_FRACTION)
    assert medium.channel_names == ("mu", "mu.xy.i")
    assert (medium.extra_channels[1].min(), medium.extra_channels[1].max()) == (-12.4, 12.4)


def test_uniform_permeability_scales_index_and_adds_no_channel():
    medium = Medium.from_components(RODS, (), np.full(RODS.shape, 2.0))
    assert (medium.extra_channels, medium.index_squared.max()) == (None, 24)


def test_mu_file_enters_refractive_index():
    medium = read_medium(ZOO / "other-files")
    assert medium.channel_names == ("mu",)
    assert medium.index_squared.max() == pytest.approx(10 * 1.2)


def test_index_is_unknown_if_log_shows_mu_without_file():
    shutil.copytree(ZOO / "other-files", "run", ignore=shutil.ignore_patterns("*mu.h5"))
    assert np.isnan(read_medium("run").index_squared).all()


def test_mu_file_of_earlier_solve_is_ignored():
    shutil.copytree(ZOO / "dpwr-and-bpwr", "run")
    shutil.copy(ZOO / "other-files" / "rods-mu.h5", "run")
    assert read_medium("run").permeability is None


def test_old_mu_file_without_log_is_refused():
    shutil.copytree(ZOO / "other-files", "run", ignore=shutil.ignore_patterns("*.out"))
    os.utime("run/rods-mu.h5", (0, 0))
    with pytest.raises(ConfclassError, match=r"rods-mu\.h5: it is older"):
        read_medium("run")


def test_log_of_earlier_solve_does_not_hide_mu():
    log = shutil.copytree(ZOO / "other-files", Path("run")) / "mpb.out"
    log.write_text(log.read_text().replace("Initializing mu function...", "").replace(", 0.29", ", 0.30"))
    assert read_medium("run").channel_names == ("mu",)
