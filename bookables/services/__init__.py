"""The use cases, in one package for each subject. docs/architecture.md gives their order."""
