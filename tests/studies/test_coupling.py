"""The coupling between a cavity and its periodic images."""

import pytest

from well_chains import convert_to_frequency, create_run, run_study, solve_chain


@pytest.mark.parametrize(
    ("k_points", "directions"),
    [([(0, 0), (0.5, 0), (0.5, 0.5)], "xy"), ([(0, 0), (0.25, 0), (0.5, 0)], "x"), ([(0, 0), (0.5, 0.5)], "")],
)
def test_couplings_are_given_where_the_k_points_determine_them(k_points, directions):
    run = create_run("chain", [4, 5], {0: 8}, {0: 8}, k_points=[(*k, 0) for k in k_points])
    [row] = run_study([run], kind="point").rows()

    def compute_freq(kx, ky):
        return convert_to_frequency(solve_chain(4, {0: 8}, kx, 12)[1][0] + solve_chain(5, {0: 8}, ky, 12)[1][0])

    gamma_freq = compute_freq(0, 0)
    expected = {"x": (gamma_freq - compute_freq(0.5, 0)) / 4, "y": (gamma_freq - compute_freq(0, 0.5)) / 4}
    actual = {name.removeprefix("coupling_"): value for name, value in row.items() if name.startswith("coupling")}
    assert actual == pytest.approx({direction: expected[direction] for direction in directions}, rel=0.01)
    assert row["bandwidth"] == pytest.approx(compute_freq(*k_points[-1]) - gamma_freq)
