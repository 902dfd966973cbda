"""The model's side of a case, frozen: the file format, matching, lineage and storage."""
