"""Lead each run of training through its phases, its evaluation and its rollout decision.

A run is plain code that has tasks done under stable keys. After a crash it starts again from the
top, and finds in the log all that was done already.
"""
