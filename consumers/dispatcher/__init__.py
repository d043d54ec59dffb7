"""The life of a task.

`state` folds its events, `decide` says what is due, and `enact` turns that into the next event.
"""
