"""The grid, sweep, training and dry-run workflows."""
