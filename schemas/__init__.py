"""What people write: tasks, TaskIR, ArchitectureIR and the registry."""
