"""The noise model, as docs/noise.md states it: white if that passes the checks, or else smooth."""
