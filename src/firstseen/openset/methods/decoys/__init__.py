"""The decoy gate: trees that tell real rows from made-up ones."""
