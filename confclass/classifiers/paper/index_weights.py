"""The weights of `theory.compute_model_index`. `make fit` writes this file."""

INDEX_WEIGHTS = {
    "evenness": 1.1,
    "extended_energy": 4.81,
    "guided": -3.69,
    "guided_among": 1.33,
    "guided_bands": -1.7,
    "guided_energy": 1.25,
    "guided_exponent": 1.61,
    "mean_misfit": 4.43,
    "misfit": 0.5,
    "point": 1.32,
    "point_exponent": 0.96,
}
