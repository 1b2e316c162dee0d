"""The spectra of a neural network's weight matrices."""
