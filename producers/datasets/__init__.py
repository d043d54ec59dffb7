"""Make datasets of projects, source distributions, exercises and rung's own history."""
