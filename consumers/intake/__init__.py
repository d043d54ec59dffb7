"""Intake answers each letter in the inbox: it pins a task, or says why it cannot."""
