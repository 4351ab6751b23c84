"""The report on placements and their experiments, from the counts in `outcomes`."""
