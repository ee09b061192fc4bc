"""The units that a file or the user states for frequencies and lengths."""

from confclass.core.errors import ConfclassError
from confclass.core.run import Units

# Exact values of the SI, and CODATA's Hartree energy and Bohr radius.
SPEED_OF_LIGHT = 299_792_458.0
ELECTRONVOLT_HZ = 1.602176634e-19 / 6.62607015e-34
HARTREE_EV, BOHR_ANGSTROM = 27.211386246, 0.529177211
FREQUENCY_UNITS_HZ = {"Hz": 1.0, "kHz": 1e3, "MHz": 1e6, "GHz": 1e9, "THz": 1e12, "PHz": 1e15}
ENERGY_UNITS_EV = {"meV": 1e-3, "eV": 1.0, "Ry": HARTREE_EV / 2, "Ha": HARTREE_EV, "J": 1 / 1.602176634e-19}
LENGTH_UNITS_M = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "µm": 1e-6, "μm": 1e-6, "nm": 1e-9, "Å": 1e-10}


def create_units(
    is_optical: bool, frequency_unit: str | None, length_unit: str | None, is_energy: bool = False
) -> Units:
    """Return the units of a run. Values stay in these units.

    Args:
        is_optical: The wave is light. Its frequencies are then in c / `length_unit`, unless `frequency_unit` is given.
        frequency_unit: Any text for a wave that is not light; None if unknown.
        length_unit: Likewise.
        is_energy: The eigenvalues are energies, whatever their unit.
    """
    length = length_unit or ("a" if is_optical else "")
    is_energy = frequency_unit in ENERGY_UNITS_EV or (is_energy and frequency_unit not in FREQUENCY_UNITS_HZ)
    if not is_optical:
        return Units(frequency_unit or "", length, "energy" if is_energy else "frequency")
    if frequency_unit in (None, "c/a", f"c/{length}"):
        return Units(f"c/{length}", length)
    units_hz = FREQUENCY_UNITS_HZ | {name: value * ELECTRONVOLT_HZ for name, value in ENERGY_UNITS_EV.items()}
    if frequency_unit not in units_hz or length not in LENGTH_UNITS_M:
        raise ConfclassError(
            f"frequency_unit {frequency_unit!r} and length_unit {length_unit!r} do not determine the wavelength of "
            f"light; give one of {', '.join(units_hz)}, and one of {', '.join(LENGTH_UNITS_M)}"
        )
    scale = units_hz[frequency_unit] * LENGTH_UNITS_M[length] / SPEED_OF_LIGHT
    return Units(frequency_unit, length, "energy" if is_energy else "frequency", scale)
