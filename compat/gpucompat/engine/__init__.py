"""Runs the rules on a snapshot for a policy, and orders and folds what they find."""
