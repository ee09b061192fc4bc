"""The sentences of summaries and notes."""
