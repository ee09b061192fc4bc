"""Solve the blind set: python -m blind.make OUTPUT_DIRECTORY [--only PATTERN] [--jobs N]

Each run is OUTPUT_DIRECTORY/<name>/, with MPB's output and truth.csv (k, band, kind). The labels are cached in
blind/labels; delete a device's file there after changing the device.
"""

import shutil
import zlib
from pathlib import Path

import numpy as np

from blind import planar, volumetric
from blind.labelling import Device, compute_labels
from devices import twist

ORIGIN_SEED = 21
DEVICES = {
    name: device.translate_randomly(np.random.default_rng([ORIGIN_SEED, zlib.crc32(name.encode())]))
    for name, device in (planar.DEVICES | volumetric.DEVICES).items()
}


def build_run(device: Device, run_directory: Path, label_path: Path) -> None:
    """Write MPB's output and truth.csv. The labels are cached in `label_path`."""
    run_directory.mkdir(parents=True, exist_ok=True)
    log = twist.run_mpb(device.create_supercell(), device.k_points, "output-dpwr", run_directory)
    (run_directory / "mpb.out").write_text(log)
    if not label_path.exists():
        twist.write_labels(compute_labels(device, run_directory), label_path)
    shutil.copyfile(label_path, run_directory / "truth.csv")
    print(run_directory.name, flush=True)


if __name__ == "__main__":
    twist.build_runs(DEVICES, build_run, Path(__file__).resolve().parent / "labels")
