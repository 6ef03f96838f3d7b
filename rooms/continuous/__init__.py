"""The continuous rooms of Jothimurugan et al. (DiRL): a point that moves through 9 or 16 square rooms."""
