"""The accuracy and speed of mode tracking, group velocities, multiplets and parities."""
