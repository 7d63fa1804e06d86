"""Tests on real guests, with real packets."""
