"""Maps given as graphs, whose rooms are the user's own Gymnasium environments."""
