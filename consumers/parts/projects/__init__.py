"""What rung can tell about a project from its files."""
