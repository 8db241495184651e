"""Pure rules: no Flask, database or clock."""
