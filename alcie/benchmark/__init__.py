"""What the speed notebook measures, and the plain loop that it measures against."""
