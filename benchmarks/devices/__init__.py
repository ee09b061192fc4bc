"""Devices as people build them, each with a reference kind for every state."""
