"""Collect the results of a run, and write its figures and page."""
