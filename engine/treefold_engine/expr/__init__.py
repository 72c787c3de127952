"""Typed scalar expressions: the one form that every reducer takes, built in or custom."""
