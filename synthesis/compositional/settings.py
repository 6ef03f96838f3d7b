"""The table [compositional] of a config."""

from pydantic import Field

from rooms.settings import Settings


class CompositionalSettings(Settings):
    tolerance: float = Field(0.01, ge=0, le=1)
    """Sampling stops once the bound is this close to what the sampled frequencies say of the plan."""
    steps: int = Field(10_000_000, ge=0, le=10**10)
    """About the most simulator steps for one certificate."""
    stock: int = Field(1024, ge=0, le=2**22)
    """Crossings to sample of every choice in the map's kinds, planned or not, as far as half of `steps` allows.
    They serve other maps and goals."""
