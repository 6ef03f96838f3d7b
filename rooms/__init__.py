"""Worlds: the protocol, the room graph, map readers and simulators."""
