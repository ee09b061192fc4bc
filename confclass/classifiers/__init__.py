"""The methods that label states."""
