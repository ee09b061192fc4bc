"""The pages of a run and of a study."""
