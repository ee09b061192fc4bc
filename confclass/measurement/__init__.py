"""Reduce a density to Ẽ, Ṽ and its envelope."""
