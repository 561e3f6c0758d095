"""Tables: their cells, their inferred schema, and its encoding as features."""
