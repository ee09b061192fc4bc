"""The Python API. `confclass/__init__.py` exports its public names."""
