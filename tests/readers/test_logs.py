"""Where k-vectors come from, and what happens when a run has no usable log."""

import gzip
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import confclass
from confclass.readers.mpb import solves
from confclass.readers.mpb.log import LogIndex
from helpers import ZOO, parse_csv, run_cli
from ingested import load_run
from mock_mpb import shuffle_mtimes, write_solve


def copy_case(name, *ignored_patterns):
    return shutil.copytree(ZOO / name, Path("run"), ignore=shutil.ignore_patterns(*ignored_patterns))


def reduce_log(path):
    """Keep the `freqs:` lines, as grep does, and drop the final newline, as an editor may."""
    path.write_text("\n".join(line for line in path.read_text().splitlines() if "freqs:" in line))


def transform_medium(directory, transform):
    with h5py.File(next(directory.glob("*epsilon.h5")), "r+") as file:
        for name in file:
            if name == "data" or name.startswith("epsilon"):
                file[name][...] = transform(file[name][()])


@pytest.mark.parametrize("is_reduced", [False, True])
@pytest.mark.parametrize("name", ["hexagonal", "mpi-axis-swap", "xz-plane", "slab-zeven"])
def test_cartesian_k_has_magnitude_that_mpb_prints(name, is_reduced):
    log = copy_case(name) / "mpb.out"
    expected = float(log.read_text().split("freqs:, 1,")[1].split(",")[3])
    if is_reduced:
        reduce_log(log)
    confclass.ingest("run")
    [k_point] = load_run().spectrum
    assert np.linalg.norm(k_point.cartesian_vectors[0]) == pytest.approx(expected, rel=2e-5)


@pytest.mark.parametrize("name", ["efield-te", "efield-z-tm", "hfield-only"])
def test_field_files_give_k_without_log_also_after_deletion(name):
    directory = copy_case(name, "*.out")
    for _ in range(2):
        [result] = confclass.ingest("run")
        assert {(row["k1"], row["k2"], row["k3"]) for row in result.rows()} == {(0.2, 0.1, 0)}
        assert load_run().cartesian_k_vectors == pytest.approx(np.tile([0.2 / 3, 0.1 / 3, 0], (2, 1)))
        for path in directory.glob("*.k01.*"):
            path.unlink()


def test_deleted_log_is_not_replaced_by_field_files():
    directory = copy_case("efield-te")
    confclass.ingest("run")
    expected = load_run().spectrum
    (directory / "mpb.out").unlink()
    confclass.ingest("run")
    assert load_run().spectrum == expected


@pytest.mark.parametrize("damage", ["utf-16", "gzip", "empty", "broken link"])
def test_unusable_log_is_named(rods, damage):
    log = rods / "mpb.out"
    text = log.read_text()
    log.unlink()
    if damage == "broken link":
        log.symlink_to("missing")
    else:
        log.write_bytes({"utf-16": text.encode("utf-16"), "gzip": gzip.compress(text.encode()), "empty": b""}[damage])
    [result] = confclass.ingest(rods)
    assert any("mpb.out cannot be used as a log" in note for note in result.notes)


def test_unusable_file_with_valid_log_is_not_reported(rods):
    (rods / "slurm-1.out").write_text("job finished\n")
    assert not any("slurm" in note for note in confclass.ingest(rods)[0].notes)


def test_each_run_is_matched_with_its_reduced_log_only(monkeypatch):
    for index in range(8):
        write_solve("sweep", depth=index + 1, prefix=f"d{index}-", log=f"{index}.out", twist=0.05 * (index + 1))
        reduce_log(Path(f"sweep/{index}.out"))
    matched_logs, match_solve = [], solves._match_solve
    monkeypatch.setattr(
        solves, "_match_solve", lambda solve, *rest: matched_logs.append(solve.log_name) or match_solve(solve, *rest)
    )
    results = confclass.ingest("sweep", jobs=1)
    assert [result["k1"][0] for result in results] == pytest.approx(0.05 * np.arange(1, 9))
    assert sorted(matched_logs) == [f"{index}.out" for index in range(8)]


def test_band_that_all_reduced_logs_share_matches_no_further_solve():
    Path("sweep").mkdir()
    for index in range(30):
        Path(f"sweep/{index}.out").write_text(f"freqs:, 1, 0, 0, 0, 0, 0.25, {0.3 + index / 100}\n")
    solves = LogIndex(Path("sweep"), 0).find_solves("d7-", np.array([1, 1]), np.array([1, 2]), np.array([0.25, 0.37]))
    assert [solve.log_name for solve in solves] == ["7.out"]


@pytest.mark.parametrize("name", ["scheme-tm", "te-and-tm", "split-kpoints", "hexagonal", "cubic-3d", "slab-zeven"])
def test_copy_without_log_or_times_is_accepted(name):
    directory = copy_case(name, "*.out")
    shuffle_mtimes(directory)
    assert len(confclass.ingest("run")[0]) == len(list(directory.glob("*dpwr*")))


@pytest.mark.parametrize("log", ["none", "reduced"])
@pytest.mark.parametrize("name", ["scheme-tm", "mpi-axis-swap", "stack-1d", "slab-zeven"])
def test_densities_of_shifted_structure_are_refused(name, log):
    directory = copy_case(name, *(["*.out"] if log == "none" else []))
    if log == "reduced":
        reduce_log(directory / "mpb.out")
    transform_medium(directory, lambda values: np.roll(values, 2, range(values.ndim)))
    shuffle_mtimes(directory)
    with pytest.raises(confclass.ConfclassError, match=r"dpwr\.k01.*another structure"):
        confclass.ingest("run")


def test_skip_bad_keeps_k_points_of_latest_structure():
    directory = copy_case("split-kpoints", "*.out")
    for path in directory.glob("*dpwr.k0[34]*"):
        with h5py.File(path, "r+") as file:
            file["data"][...] = np.roll(file["data"][()], 1, 0)
    shuffle_mtimes(directory)
    assert {row["k"] for row in parse_csv(run_cli("ingest", "run", "--skip-bad", "--format", "csv").stdout)} == {
        "1",
        "2",
    }


def test_untestable_states_without_log_get_a_note():
    shuffle_mtimes(copy_case("te-and-tm", "*.out"))
    assert any("cannot be tested against the medium" in note for note in confclass.ingest("run")[0].notes)
