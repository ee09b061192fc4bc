"""Figures, the HTML report and the study. (`confclass.report` is the function that writes them.)"""
