"""Tests of the built-in add-ons with their real programs. See CONTRIBUTING.md."""
