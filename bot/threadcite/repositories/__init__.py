"""Typed access to the store. Only this package and `dispatch` import its queries."""
