"""From a model's reply to new file contents, and from those to a patch."""
