"""Mode tracking along a k-path, and the quantities derived from each dispersion curve."""
