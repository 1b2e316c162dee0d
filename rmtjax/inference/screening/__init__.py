"""What is set aside before any noise model is fitted."""
