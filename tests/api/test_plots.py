"""`plot_bands`, `plot_structure` and `plot_field`."""

import shutil

import h5py
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import confclass
from guide import K, compute_even_frequency, create_guide_run
from helpers import ZOO
from report_helpers import TRIANGULAR_BASIS, create_cavity_run


@pytest.fixture
def ax():
    yield Figure().subplots()
    pyplot.close("all")


def locate_image_peak(ax):
    """Return the data coordinates of the maximum of the image on `ax`."""
    [image] = ax.images
    values, (left, right, bottom, top) = image.get_array(), image.get_extent()
    row, column = np.unravel_index(values.argmax(), values.shape)
    fractions = (np.array([column, row]) + 0.5) / values.shape[::-1]
    return (image.get_transform() - ax.transData).transform((left, bottom) + fractions * (right - left, top - bottom))


@pytest.mark.parametrize("plot", [confclass.plot_bands, confclass.plot_structure, confclass.plot_field])
def test_plot_returns_the_given_axes_or_creates_one(plot, ax, rods):
    assert plot(create_cavity_run(), ax=ax) is ax and ax.has_data()
    assert not pyplot.get_fignums()
    created = plot(rods)
    assert created.has_data() and created.figure is pyplot.gcf()


@pytest.mark.parametrize(
    "basis", [TRIANGULAR_BASIS, TRIANGULAR_BASIS[::-1], np.array([[0, 1], [-1, 0]]), np.array([[1, 0], [0.5, 0.866]])]
)
def test_field_and_structure_are_drawn_at_the_cartesian_position(basis, ax):
    run = create_cavity_run(basis, cell=(1, 0))
    [labels] = confclass.classify(run)
    assert (labels["x"][1], labels["y"][1]) == pytest.approx(basis[0], abs=0.1)
    confclass.plot_field(run, 2, ax)
    assert locate_image_peak(ax) == pytest.approx(basis[0], abs=1e-6)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x (a)", "y (a)")
    structure_ax = confclass.plot_structure(run, Figure().subplots())
    [box] = [patch for patch in structure_ax.patches if not patch.get_fill()]
    assert box.get_xy()[:4].mean(0) == pytest.approx(basis[0], abs=0.1)


def test_signed_field_equals_the_solver_field(ax):
    confclass.plot_field(ZOO / "efield-te", 9, ax, field="Ey")
    with h5py.File(ZOO / "efield-te/rods-e.k01.b09.te.h5") as file:
        field = file["y.r"][()] + 1j * file["y.i"][()]
    drawn = np.asarray(ax.images[0].get_array()).T[:-1, :-1]
    # Equal maxima of a symmetric mode may differ in phase, so the peak is taken from the drawn field.
    peak = field.flat[drawn.argmax()]
    assert abs(peak) == pytest.approx(np.abs(field).max(), rel=0.01)
    assert drawn == pytest.approx((field / peak).real, abs=0.01) and drawn.min() < -0.2


def test_bands_show_the_selected_mode_and_range(ax):
    confclass.plot_bands(create_guide_run(), ax, freq="0.29:0.37")
    assert ax.get_ylim() == (0.29, 0.37)
    assert sorted(text.get_text() for text in ax.texts) == ["1", "2"]
    [states] = confclass.classify(create_guide_run(), per_state=True)
    mode = states["mode"][states["freq"].argmax()]
    ax = confclass.plot_bands(create_guide_run(), Figure().subplots(), mode=mode)
    assert np.concatenate([line.get_ydata() for line in ax.lines]) == pytest.approx(compute_even_frequency(K))


def test_field_is_drawn_at_the_requested_k_point(ax):
    assert "k-point 3 (0.1, 0, 0)" in confclass.plot_field(create_guide_run(), 11, ax, k=3).get_title()


def test_result_is_refused_in_place_of_a_run():
    with pytest.raises(confclass.UsageError, match="its name, 'cavity'"):
        confclass.plot_bands(confclass.classify(create_cavity_run())[0])


def test_each_parity_gets_an_axes(ax):
    assert [panel.get_title() for panel in confclass.plot_bands(ZOO / "te-and-tm").figure.axes] == ["te", "tm"]
    assert confclass.plot_bands(ZOO / "te-and-tm", ax, parity="tm").get_title() == "tm"


def test_slab_is_seen_from_above_unless_a_view_is_given(ax):
    shutil.copytree(ZOO / "slab-zeven", "slab")
    assert confclass.plot_field("slab", 1).get_ylabel() == "y (a)"
    assert confclass.plot_field("slab", 1, view="xz").get_ylabel() == "z (a)"


@pytest.mark.parametrize(
    ("plot", "options", "message"),
    [
        (confclass.plot_field, {"band": 99}, "no band 99"),
        (confclass.plot_field, {"band": 2, "k": 5}, "k = 5"),
        (confclass.plot_field, {"band": 2, "field": "Hz"}, "field Hz.*write the H field"),
        (confclass.plot_field, {"band": 2, "field": "Qz"}, "field"),
        (confclass.plot_structure, {"view": "yz"}, "view must be one of xy"),
        (confclass.plot_bands, {"parity": "te"}, "parity"),
        (confclass.plot_bands, {"freq": "5:6"}, "freq 5:6"),
    ],
)
def test_bad_argument_is_named(plot, options, message):
    with pytest.raises(confclass.ConfclassError, match=message):
        plot(create_cavity_run(), **options)
    assert not pyplot.get_fignums()
