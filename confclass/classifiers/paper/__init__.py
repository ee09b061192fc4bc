"""The methods of Kozoň et al.: direct scaling, k-means, model-based clustering (MBC) and validity indices."""
