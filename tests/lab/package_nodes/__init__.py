"""Throw-away nodes with a real package manager and a repository of their own."""
