"""Many independent fits in one call: their input, and the call of the core."""
