"""Run a command in bubblewrap, where it sees one project and its Python environment."""
