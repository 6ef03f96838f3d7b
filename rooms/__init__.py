"""Worlds: the protocol, the room graph, map readers and simulators."""

from rooms.caches import ensure_cache

ensure_cache()
