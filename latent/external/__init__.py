"""Users' own policies, and fitting a latent model to them."""
