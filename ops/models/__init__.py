"""What stands behind `rung models`: find, add and tune models."""
