"""The scenario language: behavioural programming with Python generators."""
