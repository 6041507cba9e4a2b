"""Run-independent checks of a crop's pixels: whether it is usable, and its capture conditions."""
