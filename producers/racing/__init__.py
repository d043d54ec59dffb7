"""`rung bench patches` and `tokens`: rung against plainer ways of using the same models."""
