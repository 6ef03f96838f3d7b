"""From scenarios to tables, and checks on their product."""
