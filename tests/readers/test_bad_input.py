"""Invalid files are all reported at once, and no input is modified."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import confclass
from confclass.core import limits
from helpers import run_cli, transform_dataset


def write_invalid_files(directory):
    files = sorted(directory.glob("*dpwr*"))
    files[0].write_bytes(b"")
    files[1].write_bytes(files[1].read_bytes()[:3000])
    transform_dataset(files[2], lambda data: np.where(data == data.max(), np.nan, data))
    transform_dataset(files[3], lambda data: data - data.mean())
    transform_dataset(files[4], lambda data: data[::2])
    shutil.copy(files[5], str(files[5]).replace(".b06", ".b006"))
    files[6].unlink()
    files[6].symlink_to("nowhere")
    causes = ["empty", "truncated", "NaN", "negative", "grid", "two files", "No such file"]
    return dict(zip((file.name for file in files), causes, strict=False))


def test_all_errors_are_listed_at_once(wells):
    causes = write_invalid_files(wells())
    lines = run_cli("ingest", "wells", code=1).stderr.splitlines()
    for name, cause in causes.items():
        assert any(name in line and cause in line for line in lines), name


def test_skip_bad_continues_and_records_skipped_files(wells):
    causes = write_invalid_files(wells())
    [result] = confclass.classify("wells", skip_bad=True)
    skipped = json.loads(Path("confclass-results/wells/classify.json").read_text())["inputs"]["skipped"]
    assert len(result) == 25 - len(causes)
    assert all(any(name in line for line in skipped) for name in causes)


def test_a_bad_run_does_not_stop_the_others(wells, rods):
    write_invalid_files(wells())
    assert run_cli("classify", "wells", rods, "nowhere", "--format", "csv", code=1).stdout.count("\nrods,") == 3
    with pytest.raises(confclass.RunsFailed) as failure:
        confclass.classify("wells", rods)
    assert [result.run for result in failure.value.results] == ["rods"]


def test_ingest_warns_about_missing_band(wells):
    (wells() / "separable-dpwr.k01.b07.h5").unlink()
    assert "1-6, 8-25" in run_cli("ingest", "wells").stderr


def test_inputs_are_never_changed(rods):
    def read_contents():
        return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in rods.iterdir()}

    before = read_contents()
    confclass.classify(rods)
    assert read_contents() == before


def test_oversized_grid_is_refused_before_reading(rods):
    for path in rods.glob("*.h5"):
        with h5py.File(path, "r+") as file:
            del file["data"]
            file.create_dataset("data", (10**6, 10**6), float, chunks=True)
    with pytest.raises(confclass.ConfclassError, match="grid points is over the limit"):
        confclass.ingest(rods)


def test_file_count_and_config_size_are_limited(rods, monkeypatch):
    Path("big.yaml").write_text("#" * (limits.MAX_CONFIG_BYTES + 1))
    with pytest.raises(confclass.ConfclassError, match="over the limit"):
        confclass.ingest(rods, config="big.yaml")
    monkeypatch.setattr(limits, "MAX_FILES", 2)
    with pytest.raises(confclass.ConfclassError, match="files is over the limit"):
        confclass.ingest(rods)


def test_density_with_zeroed_block_is_refused(rods):
    transform_dataset(rods / "rods-dpwr.k01.b24.tm.h5", lambda data: data * (np.arange(len(data)) != 7))
    with pytest.raises(confclass.ConfclassError, match=r"b24.*integrates to 0\.9"):
        confclass.ingest(rods)


def test_text_size_limit_applies_only_to_logs(rods, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 50_000)
    (rods / "core").write_bytes(bytes(60_000))
    confclass.ingest(rods)
    with (rods / "mpb.out").open("a") as log:
        log.write("\n" * 60_000)
    with pytest.raises(confclass.ConfclassError, match=r"mpb\.out is over the limit"):
        confclass.ingest(rods)


@pytest.mark.parametrize("freq", [0.3, np.nan])
def test_all_zero_density_is_refused(freq):
    with pytest.raises(confclass.ConfclassError, match="density 2: the density is zero"):
        confclass.from_arrays([np.ones(40), np.zeros(40)], [0.2, freq], cells=5)
