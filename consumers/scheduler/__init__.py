"""The scheduler gives waiting work to workers with a free slot."""
