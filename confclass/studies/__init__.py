"""Studies: the confined modes of many runs, followed over parameters, sizes and resolutions."""
