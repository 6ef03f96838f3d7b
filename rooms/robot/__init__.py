"""A wheeled robot on a real site, in metres and seconds."""
