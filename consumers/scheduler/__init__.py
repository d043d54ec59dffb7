"""The scheduler gives waiting work to workers with a free slot.

`evolve` folds the log into the `board`, `placing` judges one piece of work, `turns` says which
model goes first, and `decide` takes them in turn.
"""
