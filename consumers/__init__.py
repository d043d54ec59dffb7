"""The programs that react to the log. They share `parts` and never import each other."""
