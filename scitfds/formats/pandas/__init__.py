"""Stores that pandas wrote."""
