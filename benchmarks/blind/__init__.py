"""The blind test set. It measures the classifier, so whoever tunes that must not read this package or its runs."""
