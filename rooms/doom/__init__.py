"""Rooms crossed from camera frames, in ViZDoom."""
