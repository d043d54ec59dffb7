"""The scheduler gives waiting work to workers with a free slot.

`evolve` folds the log into the `board`, `placing` judges one piece of work,
and `decide` takes them in turn.
"""
