"""What a case said and heard, frozen: the file format, lineage and storage."""
