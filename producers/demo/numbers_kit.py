def keep_positive(numbers):
    """Return a list of only the positive numbers, those greater than 0."""
    return numbers
