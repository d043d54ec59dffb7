"""Write prompts from templates, and fit them to a model's window."""
