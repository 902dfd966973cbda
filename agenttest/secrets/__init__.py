"""Finding keys, and putting stand-ins in their place. docs/keys.md describes both."""
