"""What every layer needs: durations, instants and zones, limits of size, and words for errors."""
