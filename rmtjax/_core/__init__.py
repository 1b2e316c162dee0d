"""What every package needs, each thing in one place."""
