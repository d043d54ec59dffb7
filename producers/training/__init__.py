"""What a user can ask of the coach: runs, requirements, rebuilds, rollouts and their pages."""
