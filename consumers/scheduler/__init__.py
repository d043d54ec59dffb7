"""The scheduler gives waiting work to workers with a free slot.

`board` folds the log, `placing` judges one piece of work, and `decide` takes them in turn.
"""
