"""Watch the tasks that get a checkpoint, and widen its rollout or take it back."""
