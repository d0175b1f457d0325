"""The steps that a fix is made of. Each gives both its commands and its effect, from the same fields."""
