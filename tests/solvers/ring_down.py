"""Excite the cavity of 7x7 rods in Meep: ring_down.py PADDING RESOLUTION [mirror | snapshots | appended]

With no padding the cell is periodic; otherwise the crystal lies in air and PML.
"""

import sys

import meep as mp

padding, resolution, variant = float(sys.argv[1]), int(sys.argv[2]), "".join(sys.argv[3:])
sites = [(x, y) for x in range(-3, 4) for y in range(-3, 4) if x or y]
simulation = mp.Simulation(
    cell_size=(7 + 2 * padding, 7 + 2 * padding),
    geometry=[mp.Cylinder(0.2, center=site, material=mp.Medium(epsilon=12)) for site in sites],
    resolution=resolution,
    boundary_layers=[mp.PML(1)] if padding else [],
    k_point=False if padding else mp.Vector3(),
    symmetries=[mp.Mirror(mp.X)] if variant == "mirror" else [],
    sources=[mp.Source(mp.GaussianSource(0.378, fwidth=0.02), mp.Ez, center=(0, 0))],
)
if variant in ("snapshots", "appended"):
    harminv = mp.Harminv(mp.Ez, mp.Vector3(0.1, 0.05), 0.378, 0.02)
    write_epsilon = mp.at_beginning(mp.output_epsilon(frequency=0.378))
    simulation.run(write_epsilon, mp.after_sources(harminv), until_after_sources=100)
    write_density = mp.at_every(0.5, mp.output_dpwr)
    simulation.run(mp.to_appended("dpwr", write_density) if variant == "appended" else write_density, until=2.6)
else:
    simulation.run(mp.at_beginning(mp.output_epsilon), mp.at_end(mp.output_dpwr), until_after_sources=50)
