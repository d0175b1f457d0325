"""Turns the remedies that rules propose into steps, tries those on the snapshot, and words them as commands."""
