"""Further devices from the literature, a quarter of them on three-dimensional grids."""

from devices.literature import cavities, guides, sections, solids

DEVICES = {**sections.DEVICES, **guides.DEVICES, **cavities.DEVICES, **solids.DEVICES}
