"""Gates judge a snapshot with edits, in the sandbox."""
