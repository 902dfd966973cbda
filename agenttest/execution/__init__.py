"""A plan carried out: its workers, its record, and checking that record later."""
