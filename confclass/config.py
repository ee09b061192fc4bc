"""Parse options from flags, keywords and a YAML config. A flag overrides the config, which overrides the default."""

import os
import re
import reprlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from difflib import get_close_matches
from math import inf
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAliasType, Union, get_args, get_origin

import msgspec

from confclass.core import limits, options
from confclass.core.errors import ConfclassError, UsageError
from confclass.core.options import Corrections, Count, DisplayOptions, FilePath, PaperOptions, ReadOptions
from confclass.workflows.request import Request

SECTIONS: dict[str, type] = {"arrays": options.ArrayOptions, "kmeans": options.KMeansOptions, "mbc": options.MbcOptions}
NULL_LITERALS = ("", "~", "null")
BOOLEAN_LITERALS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# The micro sign and the Greek mu are different code points.
NANOMETRES_PER_UNIT = {"nm": 1.0, "um": 1e3, "µm": 1e3, "μm": 1e3, "mm": 1e6, "cm": 1e7, "m": 1e9}
TYPE_NAMES = {"int": "an integer", "float": "a number", "bool": "true or false", "str": "text", "array": "a list"}
MAX_KEYS_PER_SECTION = 100
MAX_RANGE_LENGTH = 1000
VALUE_FORMATTER = reprlib.Repr(maxlevel=2, maxstring=80)  # Bounds the length of an error message.


@dataclass(frozen=True)
class Settings(DisplayOptions, PaperOptions, Corrections, ReadOptions):
    """All option groups, and the options that select the inputs, the outputs and the worker processes."""

    inputs: tuple[FilePath, ...] = ()
    runs: tuple[str, ...] = ()
    reference: str | None = None
    results: FilePath | None = None
    format: Literal["table", "csv", "json"] = "table"
    jobs: Count | None = None
    mpi: bool = False
    # The keys that the user set, such as `seed` and `kmeans.merge`. This is not an option.
    explicit_keys: frozenset[str] = field(default=frozenset(), compare=False)

    def extract_group[G](self, group_type: type[G]) -> G:
        """Return the options of one group, such as `Corrections`."""
        return group_type(**{key: getattr(self, key) for key in get_option_types(group_type)})

    def to_request(self) -> Request:
        """Return the options in the form that the workflows take."""
        return Request(
            self.inputs,
            self.runs,
            self.reference,
            Path(self.results or os.environ.get("CONFCLASS_RESULTS") or "confclass-results").expanduser(),
            self.extract_group(ReadOptions),
            self.extract_group(Corrections),
            self.extract_group(PaperOptions),
            self.extract_group(DisplayOptions),
            explicit_keys=self.explicit_keys,
        )


def get_option_types(group_type: type) -> dict[str, Any]:
    """Return the type annotation of each option of the dataclass `group_type`, by key."""
    return {option.name: option.type for option in fields(group_type) if option.compare}


def load_settings(config: str | os.PathLike[str] | None = None, **flags: Any) -> Settings:
    """Return the validated settings.

    Args:
        config: The path of a YAML file, or None.
        flags: Options by key, as text or as Python values. They override `config`; None means not set.

    Raises:
        UsageError: A key is unknown or a value is invalid. The message names the key.
    """
    values = _read_config(Path(config)) if config else {}
    values |= _parse_group(flags, Settings, "option ", Path())
    arguments = {key: value for key, value in values.items() if "." not in key}
    for name, section_type in SECTIONS.items():
        if name in values:
            section = {key.partition(".")[2]: value for key, value in values.items() if key.startswith(f"{name}.")}
            arguments[name] = section_type(**section)
    return Settings(**arguments, explicit_keys=frozenset(values))


def _read_config(path: Path) -> dict[str, Any]:
    import yaml

    limits.check_limit(path.stat().st_size, limits.MAX_CONFIG_BYTES, f"bytes in {path}")
    try:
        # BaseLoader keeps every scalar as text, so the option's type determines what 1e-6 or 10:30 means.
        root = yaml.compose(path.read_bytes(), yaml.BaseLoader)
        values = _convert_yaml_node(root, path) if root else {}
    except (yaml.YAMLError, RecursionError) as error:
        raise ConfclassError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(values, dict):
        raise ConfclassError(f"{path}: a config must consist of `key: value` lines")
    return _parse_group(values, Settings, f"{path}: ", path.parent)


def _convert_yaml_node(node: Any, path: Path, depth: int = 0, is_list_item: bool = False) -> Any:
    """Convert a YAML node to lists, dicts and strings. Reject duplicate keys, of which YAML would keep the last."""
    if node.id == "scalar":
        return node.value
    location = f"{path}, line {node.start_mark.line + 1}"
    if depth > 3 or (is_list_item and node.id == "mapping"):
        raise UsageError(f"{location}: no option has this nesting")
    if node.id == "sequence":
        limits.check_limit(len(node.value), 3 if is_list_item else limits.MAX_FILES, f"values in one list of {path}")
        return [_convert_yaml_node(item, path, depth + 1, is_list_item=True) for item in node.value]
    limits.check_limit(len(node.value), MAX_KEYS_PER_SECTION, f"keys in one section of {path}")
    mapping = {}
    for key_node, value_node in node.value:
        key = str(key_node.value).strip().lower().replace("-", "_").replace("center", "centre")
        if key in mapping:
            raise UsageError(f"{location}: `{key}` is set twice; remove one")
        mapping[key] = _convert_yaml_node(value_node, path, depth + 1)
    return mapping


def _parse_group(
    values: Mapping[str, Any], group_type: type, origin: str, base_directory: Path, prefix: str = ""
) -> dict[str, Any]:
    """Return the options in `values` that are set, validated, by key; a section's keys read as `kmeans.merge`.

    `origin` starts each error message, and relative paths are resolved against `base_directory`.
    """
    option_types, parsed = get_option_types(group_type), dict[str, Any]()
    for key, raw_value in values.items():
        if key not in option_types:
            raise UsageError(
                f"{origin}unknown key `{prefix}{key}`; did you mean `{_find_closest_key(key, group_type)}`?"
            )
        value = _convert_to_builtins(raw_value)
        if key in SECTIONS and isinstance(value, dict):
            parsed |= {key: None} | _parse_group(value, SECTIONS[key], origin, base_directory, f"{key}.")
            continue
        try:
            parsed_value = _parse_value(value, option_types[key], base_directory)
            if parsed_value is not None:
                parsed[prefix + key] = msgspec.convert(parsed_value, option_types[key], strict=False)
                if key == "method":
                    from confclass.classifiers.base import CLUSTERINGS  # `ingest` needs no classifier.

                    _parse_choice(parsed_value, CLUSTERINGS)
        except ValueError as error:  # Includes msgspec.ValidationError.
            text = VALUE_FORMATTER.repr(value)
            raise UsageError(f"{origin}`{prefix}{key}` cannot be {text}: {_format_cause(error)}") from error
    return parsed


def _format_cause(error: ValueError) -> str:
    """Return the message of `error`, with msgspec's type names in words and without its path to the value."""
    cause = re.split(r", got `| - at `", str(error))[0]
    cause = re.sub(r"`(int|float|bool|str|array)[^`]*`", lambda match: TYPE_NAMES[match[1]], cause)
    return cause[0].lower() + cause[1:]


def _parse_value(value: Any, annotation: Any, base_directory: Path) -> Any:
    """Convert the text in `value` to the structure of `annotation`; msgspec then converts numbers and checks ranges."""
    if value is None or value == "":
        return None
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is FilePath and isinstance(value, str) and base_directory != Path():
        return str(base_directory / os.path.expanduser(value))
    if annotation is FilePath or annotation is str:
        return value
    if origin is Union:
        return _parse_union(value, arguments, base_directory)
    if origin is tuple and arguments[0] in (str, FilePath):  # Paths and run names may contain any separator.
        return [_parse_value(item, arguments[0], base_directory) for item in _convert_to_list(value)]
    if isinstance(value, str) and value.strip().lower() in NULL_LITERALS:
        return None
    if isinstance(annotation, TypeAliasType):
        parser = PARSERS.get(annotation)
        return parser(value) if parser else _parse_value(value, annotation.__value__, base_directory)
    if origin is Annotated:
        return _parse_value(value, arguments[0], base_directory)
    if origin is Literal:
        return _parse_choice(value, arguments)
    if origin is tuple and get_origin(arguments[0]) is Literal:
        return [_parse_choice(item, get_args(arguments[0])) for item in _split_items(value, r"[\s,;]+")]
    if origin is tuple:
        return _split_numbers(value)
    if is_dataclass(annotation):
        raise ValueError("expected a section of `key: value` entries")
    if annotation is bool and isinstance(value, str):
        return BOOLEAN_LITERALS.get(value.strip().lower(), value)
    return value.strip() if isinstance(value, str) else value


def _parse_union(value: Any, members: tuple[Any, ...], base_directory: Path) -> Any:
    """Parse `value` as the first of `members`, unless it is a choice of a `Literal` among them."""
    choices = [choice for member in members if get_origin(member) is Literal for choice in get_args(member)]
    if choices and get_origin(members[0]) is not Literal and isinstance(value, str):
        if value.strip().isalpha() and value.strip().lower() not in NULL_LITERALS:
            return _parse_choice(value, choices, "a number or ")
        if members[0] is Count and value.strip().isdecimal():  # msgspec converts no string if the union accepts one.
            return int(value)
    return _parse_value(value, members[0], base_directory)


def _parse_choice(value: Any, choices: tuple[str, ...] | list[str], alternative: str = "") -> str:
    for choice in choices:
        if choice.lower() == str(value).strip().lower():
            return choice
    raise ValueError(f"expected {alternative}one of {', '.join(choices)}")


def _parse_length(value: Any) -> float:
    """Return a length in nm. The unit is required, since 0.42 and 420 are both plausible."""
    match = re.fullmatch(r"(\d*\.?\d+(?:e[-+]?\d+)?)\s*(\w+)", str(value).strip().lower())
    if not match or match[2] not in NANOMETRES_PER_UNIT:
        raise ValueError("expected a length in nm, um, mm, cm or m, such as 420nm")
    return float(match[1]) * NANOMETRES_PER_UNIT[match[2]]


def _parse_frequency_range(value: Any) -> list[float]:
    """Parse `0.25:0.3` or a pair. An omitted bound is open."""
    bounds = re.split(r"[:,]", value) if isinstance(value, str) else value
    with suppress(TypeError, ValueError):
        low, high = (
            default if bound is None or not str(bound).strip() else float(bound)
            for bound, default in zip(bounds, (-inf, inf), strict=True)
        )
        if low <= high:
            return [low, high]
    raise ValueError("expected the lowest and the highest frequency in the solver's unit, such as 0.25:0.3")


def _parse_ordinals(value: Any) -> list[Any]:
    """Parse numbers and ranges, such as `1, 48-50`."""
    numbers: list[Any] = []
    for item in _split_numbers(value):
        match = re.fullmatch(r"(\d+)-(\d+)", str(item))
        if match and not 0 <= int(match[2]) - int(match[1]) < MAX_RANGE_LENGTH:
            raise ValueError(f"expected an ascending range of at most {MAX_RANGE_LENGTH} numbers")
        numbers += range(int(match[1]), int(match[2]) + 1) if match else [item]
    return numbers


def _parse_positions(value: Any) -> list[list[Any]]:
    """Parse one position or a list of positions. A flat list of numbers is one position."""
    items = _convert_to_list(value)
    positions = [_split_numbers(item) for item in items]
    if (
        items
        and not any(isinstance(item, list) for item in items)
        and all(len(position) == 1 for position in positions)
    ):
        return [_split_numbers(items)]
    return positions


PARSERS: dict[Any, Callable[[Any], Any]] = {
    options.Nanometres: _parse_length,
    options.FrequencyRange: _parse_frequency_range,
    options.Ordinals: _parse_ordinals,
    options.Positions: _parse_positions,
    options.Vectors: _parse_positions,
    options.Keyword: lambda value: value.strip().lower() if isinstance(value, str) else value,
    options.Names: lambda value: _split_items(value, r"\s*,\s*"),
}


def _split_numbers(value: Any) -> list[Any]:
    return _split_items(value, r"[\s,;xX×]+")


def _split_items(value: Any, separator_pattern: str) -> list[Any]:
    """Return the items of a scalar or a list, with each string split at `separator_pattern`."""
    items = []
    for item in _convert_to_list(value):
        items += re.split(separator_pattern, item.strip("[]() ,")) if isinstance(item, str) else [item]
    return [item for item in items if item != ""]


def _convert_to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _convert_to_builtins(value: Any) -> Any:
    """Convert NumPy values, paths, ranges and tuples to lists, strings and numbers, recursively."""
    if isinstance(value, list | tuple | range):
        return list(map(_convert_to_builtins, value))
    if isinstance(value, Mapping):
        return {key: _convert_to_builtins(item) for key, item in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _find_closest_key(key: str, group_type: type) -> str:
    keys = {name: f"{section}: {name}" for section in SECTIONS for name in get_option_types(SECTIONS[section])}
    keys |= {name: name for name in get_option_types(group_type)}
    return keys[get_close_matches(str(key), keys, n=1, cutoff=0)[0]]
