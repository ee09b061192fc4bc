"""Stacks of layers."""

from collections.abc import Sequence
from math import tanh

from devices.cell import Cell, make_box
from devices.truth import Device
from devices.tuning.rules import convert_to_micrometres

type Layer = tuple[float, float]  # thickness and index


def make_stack(layers: Sequence[Layer]) -> Cell:
    length = sum(thickness for thickness, _ in layers)
    shapes, x = [], -length / 2
    for thickness, index in layers:
        shapes.append(make_box(x + thickness / 2, 0, thickness, 100, index**2))
        x += thickness
    return Cell((length, 0), None, shapes)


def make_ssh_walls(first: int = 9, second: int = 13, short: float = 0.12, long: float = 0.58) -> Device:
    """Equal layers at alternate distances. Two short distances meet at one wall, and two long ones at the other."""
    solid = (0.15, 3.2)
    one, other = [solid, (short, 1), solid, (long, 1)], [solid, (long, 1), solid, (short, 1)]
    return Device(
        make_stack(one * first + other * second), [make_stack(one)], "run-tm", 2 * (first + second) + 6, resolution=50
    )


def make_ssh_soliton(count: int = 61, displacement: float = 0.09, width: float = 4.0) -> Device:
    """An odd number of layers, whose dimerisation changes sign smoothly at one position."""

    def make_layer(x: float) -> str:
        return make_box(x, 0, 0.2, 100, 10)

    shapes = [
        make_layer((i - count // 2) / 2 + (-1) ** i * displacement * tanh((i - 22) / width)) for i in range(count)
    ]
    host = Cell((1, 0), None, [make_layer(displacement - 0.25), make_layer(0.25 - displacement)])
    return Device(Cell((count / 2, 0), None, shapes), [host], "run-tm", count + 4, [(0.25, 0, 0)], resolution=37)


def make_stack_junction(left: int = 14, is_correct: int = 11) -> Device:
    """Two stacks of different periods whose gaps overlap. One's cell is centred on its low index, one's on its high."""
    one, other = [(0.15, 3.0), (0.7, 1.4), (0.15, 3.0)], [(0.44, 1.0), (0.39, 2.4), (0.44, 1.0)]
    cell = make_stack(one * left + other * is_correct)
    return Device(cell, [make_stack(one), make_stack(other)], "run-tm", 2 * (left + is_correct) - 8, resolution=32)


def make_wide_spacer(a: float, top: int = 11, bottom: int = 17, half_waves: int = 8) -> Device:
    """A long cavity between unequal mirrors, with several modes in their gap."""
    high, low = (0.38 * a, 2.4), (0.62 * a, 1.46)
    layers = [low, high] * top + [(2 * half_waves * low[0], low[1])] + [high, low] * (bottom - 1) + [high]
    return Device(make_stack(layers), [make_stack([high, low])], "run-tm", top + bottom + half_waves + 12)


def make_chirped_cavity(chirp: int = 7, plain: int = 24, longest: float = 1.3) -> Device:
    """The mirrors' period falls linearly away from the spacer, so that each frequency turns back at its own depth."""

    def make_pair(a: float) -> list[Layer]:
        return [(0.3 * a, 3.4), (0.7 * a, 1.5)]

    mirror = [layer for i in range(chirp) for layer in make_pair(longest + (1 - longest) * i / chirp)]
    layers = [*mirror[::-1], (1.7, 1.5), *mirror, *make_pair(1) * plain, make_pair(1)[0]]
    bands = 2 * chirp + plain + 14
    return Device(
        make_stack(layers), [make_stack(make_pair(1))], "run-te", bands, [(0, 0, 0), (0.5, 0, 0)], resolution=40
    )


DEVICES = {
    "ssh-walls": make_ssh_walls(),
    "ssh-soliton": make_ssh_soliton(),
    "stack-junction": make_stack_junction(),
    "wide-spacer": convert_to_micrometres(make_wide_spacer, 0.43, 100),
    "chirped-mirrors": make_chirped_cavity(),
}
