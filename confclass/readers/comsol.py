"""The eigenmodes in COMSOL's text exports: which expressions form the density and the medium, and the frequencies."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from confclass.core.errors import ConfclassError
from confclass.core.grid import Array, Grid
from confclass.core.medium import Medium
from confclass.core.options import ArrayOptions
from confclass.readers import base, boundaries
from confclass.readers.base import Density, Query, Reader, ReaderFormat, Source, State
from confclass.readers.comsol_export import SUFFIXES, Export, Heading, is_export, read_export, read_header
from confclass.readers.listing import DirectorySnapshot
from confclass.readers.units import ENERGY_UNITS_EV, FREQUENCY_UNITS_HZ, LENGTH_UNITS_M, create_units

# COMSOL's variable names, without the prefix of their physics interface and without real() or imag().
PERMITTIVITY = re.compile(r"epsilonr(xx|yy|zz|_iso|Av)?|epsr(Av)?")
REFRACTIVE_INDEX = re.compile(r"n(xx|yy|zz|_iso)")
MATERIAL = re.compile(rf"{PERMITTIVITY.pattern}|{REFRACTIVE_INDEX.pattern}|rho|c|c_c|rho_c|V|Ve|dom")
NOT_A_FIELD = re.compile(r"[xyzXYZ]|freq|omega|lambda|Qfactor")
OPTICAL_INTERFACE = re.compile(r"\b(ewfd|emw|ewbe)\d*\.")
SQUARED_EXPRESSION = re.compile(r"\^2|conj\(|\.Pr(_\w+)?$")
NORM_EXPRESSION = re.compile(r"norm[A-Z]|\.disp$")
DENSITY_UNIT = re.compile(r"[J1]/m(\^[23]|[²³])?")
AMPLITUDE_UNITS = {"V/m", "A/m", "T", "Pa", *LENGTH_UNITS_M}
NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[Ee][-+]?\d+)?"
PARAMETER = re.compile(rf"(?<!\S)(?:(\S+?)=)?([-+]?{NUMBER}(?:[-+]{NUMBER})?i?)(?: \(?([A-Za-z/]+)\)?)?(?!\S)")
EIGENVALUE_NAMES = {"", "lambda", "freq", "eigenfrequency", "eigenvalue"}
MIN_FREQUENCY_IN_HZ = 1e6  # A larger frequency of light without a unit is in Hz.
END_TOLERANCE = 1e-3  # Of a periodic condition, which holds only to the accuracy of the mesh.
MIN_SIGNED_RATIO = 0.05  # Of the most negative value to the largest. Interpolation makes a density less negative.


class Solution(NamedTuple):
    """The columns of one eigenmode."""

    k: int
    columns: dict[str, int]  # The index among the file's headings, by expression.
    eigenfrequency: complex  # As in the heading; NaN if that has none.
    unit: str


def _get_variable_name(expression: str) -> str:
    return re.sub(r"^(?:real|imag)\((.*)\)$", r"\1", expression).rpartition(".")[2]


class ModeFile:
    """The meaning of the columns of one export, as the config's `arrays` section `options` selects them.

    Attributes:
        material: The index of the heading that shows the medium, if there is one.
        material_name: Its variable; empty if only the outline of the geometry shows the medium.
        frequency_heading: That of an exported eigenfrequency, such as `ewfd.freq`, if there is one.
    """

    def __init__(self, path: Path, options: ArrayOptions) -> None:
        self.path, self.options, self.header = path, options, read_header(path)
        self.headings = list({heading.expression: heading for heading in self.header.headings}.values())
        expressions = [heading.expression for heading in self.header.headings]
        materials = [name for name in expressions if self._is_material(name) and not name.startswith("imag(")]
        material = options.medium_dataset or next(iter(materials), None)
        self.material = expressions.index(material) if material in expressions else None
        self.material_name = _get_variable_name(material) if material in expressions else ""
        self.frequency_heading = next((h for h in self.headings if re.fullmatch(r"(\w+\.)*freq", h.expression)), None)

    def _is_material(self, expression: str) -> bool:
        is_material = MATERIAL.fullmatch(_get_variable_name(expression)) or expression == self.options.medium_dataset
        return bool(is_material) and expression != self.options.dataset

    @property
    def export(self) -> Export:
        return _read_export_cached(self.path, self.header)

    @cached_property
    def fields(self) -> list[Heading]:
        """One heading of each expression that contributes to the density."""
        if self.options.dataset:
            return [heading for heading in self.headings if heading.expression == self.options.dataset]
        fields = [h for h in self.headings if not self._is_material(h.expression)]
        fields = [h for h in fields if not NOT_A_FIELD.fullmatch(_get_variable_name(h.expression))]
        densities = [heading for heading in fields if DENSITY_UNIT.fullmatch(heading.unit)]
        scalars = densities or [heading for heading in fields if NORM_EXPRESSION.search(heading.expression)]
        fields = scalars or fields
        if len(scalars) > 1 or len({heading.unit for heading in fields}) > 1:
            names = ", ".join(heading.expression for heading in fields)
            raise ConfclassError(
                f"it holds {names}, which are not components of one field; name one with `dataset` under `arrays`"
            )
        if fields and fields[0].unit == "dB":
            raise ConfclassError(f"{fields[0].expression} is a level in dB; export the field or its energy density")
        return fields

    @cached_property
    def solutions(self) -> list[Solution]:
        """The eigenmodes. Those with equal eigenvalues stay apart, since each expression occurs once in a mode."""
        columns, occurrence_counts = defaultdict[int, dict[str, int]](dict), Counter[str]()
        for index, heading in enumerate(self.header.headings):
            columns[occurrence_counts[heading.expression]][heading.expression] = index
            occurrence_counts[heading.expression] += 1
        solutions, k_indices, is_numbered = [], dict[tuple[tuple[str, str], ...], int](), True
        for solution_columns in columns.values():
            parameters = PARAMETER.findall(self.header.headings[min(solution_columns.values())].parameters)
            name, text, unit = next((p for p in parameters if p[0].lower() in EIGENVALUE_NAMES), ("", "nan", ""))
            sweep = tuple(entry[:2] for entry in parameters if entry[0].lower() not in EIGENVALUE_NAMES)
            value = complex(text.replace("i", "j"))
            if name == "lambda" and abs(value.imag) > abs(value.real):  # The eigenvalue δ − 2πif, in rad/s.
                value, unit = complex(abs(value.imag), value.real) / (2 * np.pi), "Hz"
            is_numbered &= name != "freq" and not unit and text.isdecimal() and len(text) < 4
            solutions.append(Solution(k_indices.setdefault(sweep, len(k_indices) + 1), solution_columns, value, unit))
        varying_names = {name for sweep in k_indices for name, _ in set(sweep) ^ set(next(iter(k_indices)))}
        if other_names := sorted(name for name in varying_names if not name.lower().startswith("k")):
            raise ConfclassError(
                f"it holds solutions for several values of {', '.join(other_names)}; export one value to each file. "
                "Only a parameter whose name starts with k counts as the wavevector"
            )
        # Some exports number the solutions in their headings, as in `lambda=1` or `Eigenfrequency=2`.
        return [solution._replace(eigenfrequency=np.nan) for solution in solutions] if is_numbered else solutions

    def read_eigenfrequency(self, index: int) -> tuple[float, float]:
        """Return the frequency and Q of a solution. A column of frequencies has more digits than the heading."""
        solution = self.solutions[index]
        freq, quality_factor = base.split_eigenfrequency(solution.eigenfrequency)
        if self.frequency_heading and self.frequency_heading.expression in solution.columns:
            column = self.export.values[solution.columns[self.frequency_heading.expression]].ravel()
            freq, exported_factor = base.split_eigenfrequency(complex(column[np.isfinite(column).argmax()]))
            quality_factor = quality_factor if np.isnan(exported_factor) else exported_factor
        return freq, quality_factor

    @cached_property
    def is_density(self) -> bool:
        """Whether the fields are summed as they are, and not their squared moduli."""
        (expression, unit, _), options = self.fields[0], self.options
        if not options.amplitude and (DENSITY_UNIT.fullmatch(unit) or SQUARED_EXPRESSION.search(expression)):
            return True
        if options.amplitude or unit in AMPLITUDE_UNITS or NORM_EXPRESSION.search(expression):
            return False
        for index in (solution.columns[expression] for solution in self.solutions if expression in solution.columns):
            column = np.nan_to_num(self.export.values[index])
            if column.imag.any() or column.real.min() < -MIN_SIGNED_RATIO * column.real.max():
                return False
        if not options.dataset:
            raise ConfclassError(
                f"{expression} may be a field or a density; under `arrays`, give `amplitude: true` for a field, or "
                f"`dataset: {expression}` for a density"
            )
        return True

    def compute_intensity(self, index: int) -> Array:
        """Return the density or the squared field of a solution, with zero outside the geometry."""
        columns = self.solutions[index].columns
        if not self.fields or any(heading.expression not in columns for heading in self.fields):
            raise ConfclassError(f"mode {index + 1} lacks an expression of the field")
        components = self.export.values[[columns[heading.expression] for heading in self.fields]]
        components = np.where(np.isnan(components), 0, components)
        if self.is_density:
            return base.clip_negative_values(components.real.sum(0))
        return np.asarray((np.abs(components) ** 2).sum(0))

    def read_material(self) -> Array:
        """Return the material variable, or else 1; NaN outside the geometry."""
        if self.material is None and self.options.medium_dataset:
            raise ConfclassError(f"it has no expression {self.options.medium_dataset} for `medium_dataset`")
        if self.material is None:
            return np.where(np.isnan(self.export.values).all(0), np.nan, 1.0)
        return (self.export.values[self.material] ** (2 if REFRACTIVE_INDEX.fullmatch(self.material_name) else 1)).real


_open_file = base.cache_by_file(ModeFile, 1024)
_read_export_cached = base.cache_by_file(read_export, 2)  # The densities and the medium may be in two files.


def find_runs(snapshot: DirectorySnapshot, query: Query) -> list[Source]:
    """Return a run for each file with several modes, and one for each numbered series of files with one mode."""
    directory, names_by_label = snapshot.directory, defaultdict[str, list[str]](list)
    material_files, errors = [], {}
    for name in (name for name in snapshot.names if name.lower().endswith(SUFFIXES) and is_export(directory / name)):
        label = f"comsol:{Path(name).stem}"
        try:
            file = _open_file(directory / name, query.arrays)
            if not file.fields and file.material is not None:
                material_files.append(name)
                continue
            if len(file.solutions) == 1:
                label = re.sub(r"[-_ ]?\d+", "", label)
        except ConfclassError as error:
            errors[name] = f"{name}: {error}"
        names_by_label[label].append(name)
    labels = [label for label, names in names_by_label.items() if any(map(query.is_requested, names))]
    sources = []
    for label in [query.label] if query.label else labels:
        names = names_by_label.get(label, [])
        reader = ComsolReader(directory, None, query.arrays, [name for name in names if name not in errors])
        source = Source(directory, label, reader, is_only_run=len(names_by_label) == 1)
        source.errors = [errors[name] for name in names if name in errors]
        if reader.field_files:
            _add_states(source, reader, material_files[0] if len(material_files) == 1 else None, query)
        sources.append(source)
    return sources


def _add_states(source: Source, reader: ComsolReader, material_file: str | None, query: Query) -> None:
    """Add the modes in the reader's files. `State.kind` is the mode's index within its file."""
    names = reader.field_files
    file, band_counts = reader.open_file(names[0]), Counter[int]()
    if len(file.solutions) == 1:
        source.states, source.numbered = base.number_states(dict.fromkeys(names, ("0",)), query), True
    else:
        for index, solution in enumerate(file.solutions):
            band_counts[solution.k] += 1
            source.states.append(State("", solution.k, band_counts[solution.k], (names[0],), str(index)))
    source.requested_keys = query.select_keys(source.states)
    reader.medium_file = query.arrays.medium or (material_file if file.material is None else None) or names[0]
    try:
        source.notes += reader.set_wave_type(file)
    except ConfclassError as error:
        raise ConfclassError(f"{file.path}: {error}") from error


@dataclass
class ComsolReader(Reader):
    """Reads one file with several modes, or a series of files with one."""

    directory: Path
    medium_file: str | None
    options: ArrayOptions
    field_files: list[str] = field(default_factory=list)
    is_weighted: bool = False  # The density is the intensity times the material: ε|E|² or ρ|u|².
    export_grid: Grid | None = None  # Cached by `_read_export_grid`.

    def open_file(self, name: str | None) -> ModeFile:
        return _open_file(self.directory / (name or ""), self.options)

    def set_wave_type(self, file: ModeFile) -> list[str]:
        """Set `optical`, `quantity`, `units` and `is_weighted`, and return notes on what the export lacks."""
        options, solution, material = self.options, file.solutions[0], ""
        if not file.fields:
            expressions = ", ".join(solution.columns)
            raise ConfclassError(f"it has no expression {options.dataset or 'for a field'}, only: {expressions}")
        with suppress(ConfclassError, OSError):  # Reading the medium reports it.
            material = self.open_file(self.medium_file).material_name
        expression, unit, _ = file.fields[0]
        is_stated = options.optical and options.medium_dataset
        has_permittivity = bool(PERMITTIVITY.fullmatch(material) or REFRACTIVE_INDEX.fullmatch(material) or is_stated)
        is_electric = unit == "V/m" or (re.search(r"\.(normE|E[xyz])", expression) and not DENSITY_UNIT.fullmatch(unit))
        self.is_weighted = bool(is_electric and has_permittivity) or (unit in LENGTH_UNITS_M and material == "rho")
        self.optical = bool(OPTICAL_INTERFACE.search(expression)) if options.optical is None else options.optical
        if self.optical and (unit in ("A/m", "T") or expression.endswith((".Wmav", ".Wav"))):
            self.quantity = base.TOTAL if expression.endswith(".Wav") else base.MAGNETIC
        frequency_unit: str | None = (file.frequency_heading or solution).unit
        if frequency_unit not in FREQUENCY_UNITS_HZ | ENERGY_UNITS_EV:
            is_in_hz = frequency_unit == "1/s" or (self.optical and solution.eigenfrequency.real > MIN_FREQUENCY_IN_HZ)
            frequency_unit = "Hz" if is_in_hz else None
        frequency_unit, notes = options.frequency_unit or frequency_unit, []
        if np.isnan(solution.eigenfrequency) and not (file.frequency_heading or options.frequencies):
            notes.append("the headings give no eigenfrequencies; add the expression `freq` to the export")
        if self.optical and not (has_permittivity and frequency_unit):
            self.optical = False
            notes.append(
                "the frequencies have no unit, so the optical columns are empty; give `frequency_unit` under `arrays`"
                if has_permittivity
                else "the export has no permittivity, so the optical columns are empty; add epsilonrxx to it"
            )
        length_unit = file.header.length_unit or options.length_unit
        self.units = create_units(self.optical, frequency_unit, length_unit, is_energy="schr." in expression)
        return notes

    def _compute_density(self, name: str, solution_index: int) -> Array:
        density = self.open_file(name).compute_intensity(solution_index)
        if self.is_weighted:
            with suppress(ConfclassError, ValueError):  # Reading the medium reports it.
                density = density * np.abs(np.nan_to_num(self.open_file(self.medium_file).read_material()))
        return density

    def read_grid(self, state: State) -> Grid:
        return boundaries.pad_grid(self._read_export_grid(state.files[0]))

    def _read_export_grid(self, name: str) -> Grid:
        """Return the grid without padding. A periodic axis whose two faces were both exported loses its last point."""
        file = self.open_file(name)
        coordinates = file.export.coordinates
        shape = tuple(map(len, coordinates))
        rows = [axis for axis, point_count in enumerate(shape) if point_count > 1]
        axes, grid = "".join("xyz"[row] for row in rows), self.export_grid
        if grid and grid.axes == axes and set(np.take(shape, rows) - grid.shape) <= {0, 1}:
            return grid
        densities = [self._compute_density(name, index) for index in range(len(file.solutions))]
        for other in self.field_files:
            with suppress(ConfclassError, OSError):  # Reading that density reports it.
                if other != name and (density := self._compute_density(other, 0)).shape == shape:
                    densities.append(density)
        open_axes = boundaries.find_open_axes(self.options.open_axes, axes)
        if self.options.open_axes is None:
            is_open = [shape[row] > 3 and boundaries.has_open_boundary(densities, row) for row in rows]
            open_axes = tuple(np.flatnonzero(is_open).tolist())
        point_counts, vectors = [], []
        for axis, row in enumerate(rows):
            has_equal_ends = all(boundaries.has_equal_layers(w, row, tolerance=END_TOLERANCE) for w in densities)
            point_counts.append(shape[row] - (has_equal_ends and axis not in open_axes))
            vectors.append(tuple(np.eye(3)[row] * (coordinates[row][1] - coordinates[row][0]) * point_counts[-1]))
        centre = np.pad([values[0] for values in coordinates], (0, 3 - len(shape))) + np.sum(vectors, 0) / 2
        self.export_grid = Grid(tuple(point_counts), axes, tuple(vectors), open_axes=open_axes, offset=tuple(centre))
        return self.export_grid

    def read_density(self, state: State) -> Density:
        (name,), index = state.files, int(state.kind)
        grid = self.export_grid or self._read_export_grid(name)
        values = boundaries.trim_end_points(self._compute_density(name, index), grid.shape)
        freq, quality_factor = self.open_file(name).read_eigenfrequency(index)
        freq = self.frequencies.get(state.key, freq)
        return base.split_into_blocks(boundaries.pad_array(values, grid.open_axes), freq, quality_factor)

    def read_medium(self, grid: Grid) -> Medium | None:
        if self.medium_file is None:
            return None
        file = self.open_file(self.medium_file)
        material = file.read_material()
        is_outside = np.isnan(material)
        if is_outside.all() or not (file.material_name or is_outside.any()):
            return None
        lowest, highest = np.nanmin(material), np.nanmax(material)
        material = np.where(is_outside, 0 if lowest > 0 else lowest - (highest - lowest or 1), material)
        return boundaries.create_medium(material, grid, may_repeat_ends=True)


OPTIONS = "dataset frequencies medium medium_dataset amplitude optical open_axes frequency_unit length_unit"
FORMAT = ReaderFormat("comsol", "COMSOL's text exports", find_runs, tuple(f"arrays.{key}" for key in OPTIONS.split()))
